//! The guest's memory, which lies in this process at a constant distance from its addresses.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::{Isa, host, plugin};

pub const PAGE: u64 = 4096;

static BASE: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// Pages, by host address, that were written since this thread's last real system call.
    /// Asking the kernel at every mark would be most of the cost of a short pass.
    static WRITABLE: Cell<[u64; 4]> = const { Cell::new([u64::MAX; 4]) };
}

pub fn set_base(base: u64) {
    BASE.store(base, Relaxed);
}

/// The size of the guest's pointers.
pub fn word_bytes() -> usize {
    if plugin().isa == Isa::Arm { 4 } else { 8 }
}

/// A register's value, without the sign extension that QEMU gives a 32-bit one.
pub fn word(value: u64) -> u64 {
    value & (u64::MAX >> (64 - 8 * word_bytes()))
}

/// Called at each system call that may change the guest's mappings.
pub fn forget_writable_pages() {
    WRITABLE.set([u64::MAX; 4]);
}

pub fn host_address(address: u64) -> u64 {
    // Aarch64 ignores a pointer's top byte.
    let untagged = if plugin().isa == Isa::Aarch64 { address << 8 >> 8 } else { address };
    untagged.wrapping_add(BASE.load(Relaxed))
}

fn is_known_writable(at: u64, length: usize) -> bool {
    at % PAGE + length as u64 <= PAGE && WRITABLE.get().contains(&(at / PAGE))
}

/// Fills `bytes` from the guest. `None` if the memory cannot be read.
pub fn read(address: u64, bytes: &mut [u8]) -> Option<()> {
    let at = host_address(address);
    if !is_known_writable(at, bytes.len()) {
        return host::copy_from(host::real_pid(), at, bytes);
    }
    // SAFETY: the page was mapped at this thread's last system call, and holds no Rust object.
    unsafe {
        bytes.as_mut_ptr().copy_from(std::ptr::with_exposed_provenance(at as usize), bytes.len())
    };
    Some(())
}

/// Writes `bytes` into the guest. `None` if the memory cannot be written.
pub fn write(address: u64, bytes: &[u8]) -> Option<()> {
    let at = host_address(address);
    if is_known_writable(at, bytes.len()) {
        // SAFETY: the page was writable at this thread's last system call, and holds no Rust object.
        unsafe {
            bytes.as_ptr().copy_to(std::ptr::with_exposed_provenance_mut(at as usize), bytes.len())
        };
    } else if !bytes.is_empty() {
        host::copy_out(at, bytes)?;
        let [first, second, third, _] = WRITABLE.get();
        WRITABLE.set([at / PAGE, first, second, third]);
    }
    Some(())
}

/// Writes as a debugger does, into private memory that the guest may only read.
pub fn write_read_only(address: u64, bytes: &[u8]) -> Option<()> {
    let memory = std::fs::File::options().write(true).open("/proc/self/mem").ok()?;
    memory.write_all_at(bytes, host_address(address)).ok()
}
