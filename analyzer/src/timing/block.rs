//! The memory that the harness shares with us: a record for each pass, then their secrets.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::FileExt;

use bytemuck::{Pod, Zeroable};
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::meter::Sample;

/// The most passes in a block.
pub const MAX_PASSES: usize = 8192;
/// A block's secrets get about this much room, so that they stay in a cache.
const SECRET_BYTES: usize = 256 << 10;
const SECRETS_AT: usize = MAX_PASSES * size_of::<Pass>();
const UNREAD: Meters = Meters { count: u64::MAX, seconds: u64::MAX, nanoseconds: 0 };

/// `struct vestigia_pass_` in the header.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Pass {
    /// The secret's bytes that no mark has taken yet, as offsets into the block.
    from: u64,
    to: u64,
    /// The counter's descriptor, or -1.
    counter: i32,
    /// Whether another pass follows.
    more: u32,
    /// How many `secret` and `derived` marks have run.
    marks: u64,
    start: Meters,
    stop: Meters,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Meters {
    count: u64,
    seconds: u64,
    nanoseconds: u64,
}

/// Why a pass has no reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// It made no `secret` or `derived` mark.
    Unmarked,
    /// Its marks wanted more bytes than it was given.
    Greedy,
    /// A meter could not be read.
    Unread,
}

impl Pass {
    /// Whether the harness reached the `vestigia_next` that ends this pass.
    pub fn has_ended(&self) -> bool {
        self.stop.seconds != UNREAD.seconds
    }

    /// How far the meters moved.
    pub fn sample(&self) -> Result<Sample, Flaw> {
        if self.marks == 0 {
            return Err(Flaw::Unmarked);
        }
        if self.from > self.to {
            return Err(Flaw::Greedy);
        }
        let read = |meters: Meters| {
            let count = if self.counter < 0 { 0 } else { meters.count };
            let clock =
                meters.seconds.checked_mul(1_000_000_000)?.checked_add(meters.nanoseconds)?;
            (count != UNREAD.count).then_some((count, clock))
        };
        let moved = read(self.start).zip(read(self.stop)).and_then(|(start, stop)| {
            let (count, nanoseconds) =
                stop.0.checked_sub(start.0).zip(stop.1.checked_sub(start.1))?;
            Some(Sample { count, nanoseconds })
        });
        moved.ok_or(Flaw::Unread)
    }
}

/// The shared memory.
pub struct Block {
    file: File,
    counter: RawFd,
}

impl Block {
    /// An empty block, whose passes will read `counter` as well as the clock.
    pub fn new(counter: Option<RawFd>) -> io::Result<Self> {
        let file = memfd_create("vestigia-passes", MFdFlags::MFD_CLOEXEC)?.into();
        Ok(Self { file, counter: counter.unwrap_or(-1) })
    }

    /// The descriptors that the harness must inherit; the first is the one to map.
    pub fn descriptors(&self) -> Vec<RawFd> {
        [self.file.as_raw_fd(), self.counter].into_iter().filter(|number| *number >= 0).collect()
    }

    /// How many secrets of `length` bytes a block holds: whole pairs, and at least one.
    pub fn capacity(length: usize) -> usize {
        2 * (SECRET_BYTES / 2 / length.max(1)).max(1)
    }

    /// Makes room for secrets of `length` bytes, and returns the size to map.
    pub fn reserve(&self, length: usize) -> io::Result<u64> {
        let size = (SECRETS_AT + Self::capacity(length) * length) as u64;
        self.file.set_len(size).map(|()| size)
    }

    /// Sets out a pass for each of `slots`, which index the secrets of `length` bytes in
    /// `secrets`. They go in by one copy, which leaves both classes alike in the caches.
    pub fn write(&self, slots: &[usize], secrets: &[u8], length: usize) -> io::Result<()> {
        let pass = |(index, slot): (usize, &usize)| Pass {
            from: (SECRETS_AT + slot * length) as u64,
            to: (SECRETS_AT + (slot + 1) * length) as u64,
            counter: self.counter,
            more: (index + 1 < slots.len()).into(),
            marks: 0,
            start: UNREAD,
            stop: UNREAD,
        };
        let passes: Vec<Pass> = slots.iter().enumerate().map(pass).collect();
        self.file.write_all_at(bytemuck::cast_slice(&passes), 0)?;
        self.file.write_all_at(secrets, SECRETS_AT as u64)
    }

    /// The first `count` passes, as the harness has left them.
    pub fn read(&self, count: usize) -> io::Result<Vec<Pass>> {
        let mut passes = vec![Pass::zeroed(); count];
        self.file.read_exact_at(bytemuck::cast_slice_mut(&mut passes), 0)?;
        Ok(passes)
    }
}
