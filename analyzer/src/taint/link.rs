//! The driver's end of one mark: the commands that `vestigia.h` obeys.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use bytemuck::{Pod, Zeroable};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use vestigia_trace::mark::Request;

/// The variable that names the driver's socket.
pub const SOCKET_VARIABLE: &str = "VESTIGIA_DRIVER";

/// How the header's message starts when it stops the harness.
pub const HEADER_COMPLAINT: &str = "vestigia.h: a mark cannot reach";

#[derive(Clone, Copy)]
enum Kind {
    Answer = 1,
    SendRequest = 2,
    SendBytes = 3,
    TakeBytes = 4,
    Client = 5,
    ClientText = 6,
    Break = 7,
    Fork = 8,
    Reap = 9,
}

/// The numbers of valgrind's client requests.
#[derive(Clone, Copy)]
enum Client {
    IsRunning = 0x1001,
    Monitor = 0x1202,
    ChangeSilence = 0x1801,
    MakeUndefined = 0x4d43_0001,
    MakeDefined = 0x4d43_0002,
}

/// `struct vestigia_command_`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Command {
    kind: u64,
    words: [u64; 6],
    text: [[u8; 8]; 9],
}

impl Command {
    fn new(kind: Kind, first_words: &[u64]) -> Self {
        let mut command = Self { kind: kind as u64, ..Self::zeroed() };
        command.words.iter_mut().zip(first_words).for_each(|(word, value)| *word = *value);
        command
    }

    /// Silences memcheck in the marking thread, or ends that.
    fn silence(is_silent: bool) -> Self {
        let change = if is_silent { 1 } else { u64::MAX };
        Self::new(Kind::Client, &[Client::ChangeSilence as u64, change])
    }
}

/// A harness that is stopped at a mark. memcheck ignores it meanwhile, because the mark's
/// address, length and bytes may all be tainted.
pub struct Link {
    stream: UnixStream,
    /// The process that marks.
    pub pid: u64,
    /// What it asks.
    pub request: Request,
    /// False for a program that was started by `exec`.
    pub is_under_valgrind: bool,
}

impl Link {
    /// Learns what the harness at the other end of `stream` asks.
    pub fn greet(stream: UnixStream, timeout: Duration) -> io::Result<Self> {
        stream.set_read_timeout(Some(timeout))?;
        stream.set_write_timeout(Some(timeout))?;
        let pid = getsockopt(&stream, PeerCredentials)?.pid().unsigned_abs().into();
        let mut link = Self { stream, pid, request: Request::default(), is_under_valgrind: false };
        link.send(&[
            Command::silence(true),
            Command::new(Kind::Client, &[Client::IsRunning as u64]),
            Command::new(Kind::SendRequest, &[]),
        ])?;
        link.reply()?;
        link.is_under_valgrind = link.reply()? != 0;
        link.stream.read_exact(bytemuck::bytes_of_mut(&mut link.request))?;
        link.reply()?;
        Ok(link)
    }

    /// Fills `bytes`, which are as many as were marked, from the harness.
    pub fn read_bytes(&mut self, bytes: &mut [u8]) -> io::Result<()> {
        self.send(&[Command::new(Kind::SendBytes, &[])])?;
        self.stream.read_exact(bytes)?;
        self.reply().map(drop)
    }

    /// Replaces the marked bytes.
    pub fn write_bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.send(&[Command::new(Kind::TakeBytes, &[])])?;
        self.stream.write_all(bytes)?;
        self.reply().map(drop)
    }

    /// Taints memory, or clears it. False if the tool did not take the request.
    pub fn set_taint(&mut self, address: u64, length: u64, is_tainted: bool) -> io::Result<bool> {
        let request = if is_tainted { Client::MakeUndefined } else { Client::MakeDefined };
        Ok(self.call(Command::new(Kind::Client, &[request as u64, address, length]))? != 0)
    }

    /// Has valgrind list all the errors so far in its log.
    pub fn list_errors(&mut self) -> io::Result<()> {
        let mut command = Command::new(Kind::ClientText, &[Client::Monitor as u64]);
        command.text.as_flattened_mut().write_all(b"v.info all_errors")?;
        self.call(command).map(drop)
    }

    /// The end of the heap that `brk` made.
    pub fn program_break(&mut self) -> io::Result<u64> {
        self.call(Command::new(Kind::Break, &[]))
    }

    /// Forks a child that makes this mark anew, and gives its pid. The link is then readable
    /// when the child has ended, and [`Link::reply`] gives its status.
    pub fn fork(&mut self) -> io::Result<u64> {
        self.call(Command::silence(false))?;
        let child = self.call(Command::new(Kind::Fork, &[]))?;
        if i32::try_from(child).is_err() {
            return Err(io::Error::other("the harness cannot fork"));
        }
        self.call(Command::silence(true))?;
        self.send(&[Command::new(Kind::Reap, &[child])])?;
        Ok(child)
    }

    /// Lets the harness go on.
    pub fn answer(mut self, answer: u64) -> io::Result<()> {
        self.send(&[Command::silence(false), Command::new(Kind::Answer, &[answer])])?;
        self.reply().map(drop)
    }

    /// The word with which the harness ends each command.
    pub fn reply(&mut self) -> io::Result<u64> {
        let mut word = [0; 8];
        self.stream.read_exact(&mut word)?;
        Ok(u64::from_le_bytes(word))
    }

    fn call(&mut self, command: Command) -> io::Result<u64> {
        self.send(&[command])?;
        self.reply()
    }

    fn send(&mut self, commands: &[Command]) -> io::Result<()> {
        self.stream.write_all(bytemuck::cast_slice(commands))
    }
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}
