//! A mark's talk with a driver: a vestigia that listens on the Unix socket named by
//! `VESTIGIA_DRIVER`. Each mark connects afresh, obeys commands, and replies to each with one
//! word, until told the answer.

use core::ffi::{c_char, CStr};
use core::mem::{size_of, size_of_val};
use core::ptr::{from_mut, from_ref, null_mut};
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use super::isa::{self, syscall};
use super::{timed, Request, AGAIN, UNANSWERED};

const ANSWER: u64 = 1;
const SEND_REQUEST: u64 = 2;
const SEND_BYTES: u64 = 3;
const TAKE_BYTES: u64 = 4;
const CLIENT: u64 = 5;
const CLIENT_TEXT: u64 = 6;
const BREAK: u64 = 7;
const FORK: u64 = 8;
const REAP: u64 = 9;
const TIME: u64 = 10;

const AF_UNIX: u16 = 1;
const SOCK_STREAM_CLOEXEC: usize = 0x80001;
const SIG_SETMASK: usize = 2;
const SIGCHLD: usize = 17;
const EINTR: isize = 4;

#[repr(C)]
struct Command {
    kind: u64,
    words: [u64; 6],
    text: [u8; 72],
}

#[repr(C)]
struct SocketName {
    family: u16,
    path: [u8; 108],
}

extern "C" {
    fn getenv(name: *const c_char) -> *mut c_char;
}

/// Remembered, because a harness may clear its environment between two marks.
static PATH: AtomicPtr<c_char> = AtomicPtr::new(null_mut());

/// Returns the driver's answer, if there is a driver.
///
/// # Safety
///
/// As for [`super::mark`].
#[cold]
#[inline(never)]
pub unsafe fn ask(request: &Request) -> u64 {
    let Some(path) = socket_path() else { return UNANSWERED };
    // The driver silences memcheck during a mark, so no handler may run meanwhile.
    let blocked = block_signals(u64::MAX);
    let mut answer = AGAIN;
    while answer == AGAIN {
        let driver = connect(path);
        // SAFETY: the caller's promise; and the descriptor is ours to close.
        unsafe {
            answer = obey(driver, request);
            syscall(isa::CLOSE, [driver, 0, 0, 0, 0]);
        }
    }
    block_signals(blocked);
    answer
}

/// A mark that went missing could pass for a clean result, so the harness must not go on.
pub fn require(holds: bool) {
    /// Unlike a panic, this cannot be caught, nor be what a test expects.
    extern "C" fn abort() -> ! {
        // vestigia knows this complaint by the header's words.
        panic!("vestigia.h: a mark cannot reach its bytes or VESTIGIA_DRIVER");
    }
    if !holds {
        abort();
    }
}

fn socket_path() -> Option<&'static [u8]> {
    let mut path = PATH.load(Relaxed);
    if path.is_null() {
        // SAFETY: the name is a C string.
        path = unsafe { getenv(c"VESTIGIA_DRIVER".as_ptr()) };
    }
    if path.is_null() {
        return None;
    }
    PATH.store(path, Relaxed);
    // SAFETY: the environment that a process starts with lasts as long as it does.
    Some(unsafe { CStr::from_ptr(path) }.to_bytes()).filter(|path| !path.is_empty())
}

/// Returns the set that was blocked before.
fn block_signals(set: u64) -> u64 {
    let mut before = 0u64;
    let arguments = [SIG_SETMASK, from_ref(&set) as usize, from_mut(&mut before) as usize, 8, 0];
    // SAFETY: both sets have the 8 bytes stated.
    unsafe { syscall(isa::SIGPROCMASK, arguments) };
    before
}

fn connect(path: &[u8]) -> usize {
    let mut name = SocketName { family: AF_UNIX, path: [0; 108] };
    require(path.len() < name.path.len());
    name.path[..path.len()].copy_from_slice(path);
    // SAFETY: the only pointer is to `name`, with its size.
    unsafe {
        let driver = syscall(isa::SOCKET, [AF_UNIX.into(), SOCK_STREAM_CLOEXEC, 0, 0, 0]) as usize;
        let arguments = [driver, from_ref(&name) as usize, size_of_val(&name), 0, 0];
        require(syscall(isa::CONNECT, arguments) == 0);
        driver
    }
}

/// # Safety
///
/// As for [`super::mark`]. The driver is trusted, as a debugger is.
unsafe fn obey(driver: usize, request: &Request) -> u64 {
    let (bytes, length) = (request.address as usize, request.length as usize);
    loop {
        let mut command = Command { kind: 0, words: [0; 6], text: [0; 72] };
        let mut reply = 0u64;
        // SAFETY: each transfer is of a local and its size, or of the marked bytes, and the driver
        // replaces those only for a mark that allows it.
        unsafe {
            transfer(isa::READ, driver, from_mut(&mut command) as usize, size_of::<Command>());
            let [first, second, ..] = command.words.map(|word| word as usize);
            match command.kind {
                ANSWER => return command.words[0],
                SEND_REQUEST => {
                    transfer(isa::WRITE, driver, from_ref(request) as usize, size_of::<Request>());
                }
                SEND_BYTES => transfer(isa::WRITE, driver, bytes, length),
                TAKE_BYTES => transfer(isa::READ, driver, bytes, length),
                CLIENT => reply = isa::valgrind_request(&command.words),
                CLIENT_TEXT => {
                    command.words[1] = command.text.as_ptr() as usize as u64;
                    reply = isa::valgrind_request(&command.words);
                }
                BREAK => reply = syscall(isa::BRK, [0; 5]) as usize as u64,
                FORK => match syscall(isa::CLONE, [SIGCHLD, 0, 0, 0, 0]) {
                    0 => return AGAIN,
                    child => reply = child as u64,
                },
                REAP => {
                    let mut status = -1i32;
                    syscall(isa::WAIT, [first, from_mut(&mut status) as usize, 0, 0, 0]);
                    reply = status as u64;
                }
                TIME => timed::begin(first, second),
                _ => require(false),
            }
            transfer(isa::WRITE, driver, from_ref(&reply) as usize, size_of_val(&reply));
        }
    }
}

/// Reads or writes all of the bytes.
///
/// # Safety
///
/// They must be valid for that.
unsafe fn transfer(call: usize, driver: usize, mut bytes: usize, mut length: usize) {
    while length > 0 {
        // SAFETY: the caller's promise.
        let moved = unsafe { syscall(call, [driver, bytes, length, 0, 0]) };
        if moved != -EINTR {
            require(moved > 0);
            bytes += moved as usize;
            length -= moved as usize;
        }
    }
}
