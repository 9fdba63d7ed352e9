//! The mapping itself: its layout, and who may touch which part when.
//!
//! A lane's job area belongs to the recorder until it posts a job, and then to the plugin until
//! that job's process has ended. A slot of the ring belongs to the plugin until it is counted in
//! `produced`, and then to the recorder until it is counted in `consumed`.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::marker::PhantomData;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;
use std::{ptr, slice};

use super::message::events_header;
use super::{Fault, Job, Messages, Notice, Settings, Stage};
use crate::event::Event;

/// The two ends take turns with half of the ring, which must be long enough to hide the switch.
const SLOT_WORDS: usize = 8 << 10;
const SLOTS: u32 = 64;
const PAGE_WORDS: usize = 512;
/// Far from all that QEMU maps, so that the number of lanes cannot move the guest's memory.
const PLUGIN_ADDRESS: usize = 0x3000_0000_0000;

#[repr(C)]
struct Head {
    settings: Settings,
    stage: AtomicU32,
    notices: AtomicU32,
    quiet_marks: AtomicU32,
    fault: AtomicU32,
    fault_value: AtomicU64,
}

#[repr(C)]
struct Control {
    posted: AtomicU32,
    taken: AtomicU32,
    produced: AtomicU32,
    consumed: AtomicU32,
    process: AtomicU32,
    server: AtomicU32,
    fault: AtomicU32,
    fault_value: AtomicU64,
}

const _: () = assert!(size_of::<Head>() <= PAGE_WORDS * 8);

/// One end's view of the shared memory.
pub struct Channel {
    base: *mut u64,
    settings: Settings,
}

// SAFETY: the memory is shared by design; the module's comment says how access is ordered.
unsafe impl Send for Channel {}
// SAFETY: as for `Send`.
unsafe impl Sync for Channel {}

fn job_words(settings: &Settings) -> usize {
    Job::words_needed(settings.given_bytes as usize).next_multiple_of(PAGE_WORDS)
}

fn lane_words(settings: &Settings) -> usize {
    PAGE_WORDS + SLOTS as usize * SLOT_WORDS + job_words(settings)
}

fn total_bytes(settings: &Settings) -> usize {
    8 * (PAGE_WORDS + settings.lanes as usize * lane_words(settings))
}

impl Channel {
    /// Lays a new channel out in the empty `file`, for the recorder.
    pub fn create(file: &File, settings: &Settings) -> io::Result<Self> {
        file.set_len(total_bytes(settings) as u64)?;
        file.write_all_at(bytemuck::bytes_of(settings), 0)?;
        Self::map(file, *settings, 0)
    }

    /// Maps the channel in `file`, for the plugin.
    pub fn open(file: &File) -> io::Result<Self> {
        let mut settings: Settings = bytemuck::Zeroable::zeroed();
        file.read_exact_at(bytemuck::bytes_of_mut(&mut settings), 0)?;
        Self::map(file, settings, PLUGIN_ADDRESS)
    }

    fn map(file: &File, settings: Settings, hint: usize) -> io::Result<Self> {
        let (hint, access) =
            (ptr::without_provenance_mut(hint), libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: without MAP_FIXED, this replaces no mapping.
        let base = unsafe {
            libc::mmap(hint, total_bytes(&settings), access, libc::MAP_SHARED, file.as_raw_fd(), 0)
        };
        if base == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Self { base: base.cast(), settings })
    }

    fn head(&self) -> &Head {
        // SAFETY: the first page holds a `Head`, in which any bytes are valid.
        unsafe { &*self.base.cast() }
    }

    /// Where the mapping starts.
    pub fn address(&self) -> usize {
        self.base.addr()
    }

    /// What the recorder set.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The lane with this number, if there are so many.
    pub fn lane(&self, number: usize) -> Option<Lane<'_>> {
        let offset = PAGE_WORDS + number * lane_words(&self.settings);
        let lane = Lane {
            base: self.base.wrapping_add(offset),
            job_words: job_words(&self.settings),
            channel: PhantomData,
        };
        ((number as u64) < self.settings.lanes).then_some(lane)
    }

    /// Tells the recorder how far the process has come.
    pub fn reach(&self, stage: Stage) {
        self.head().stage.store(stage as u32, Release);
        wake(&self.head().stage);
    }

    /// How far the process has come.
    pub fn stage(&self) -> Stage {
        let number = self.head().stage.load(Acquire);
        let stages = [Stage::Loaded, Stage::Forking, Stage::InPlace];
        stages.into_iter().find(|stage| *stage as u32 == number).unwrap_or(Stage::Starting)
    }

    /// Waits at most `patience` for the process to leave `stage`.
    pub fn await_change(&self, stage: Stage, patience: Duration) {
        wait(&self.head().stage, stage as u32, patience);
    }

    /// Says how many marks a run has made, from one that parked, with no system call among them.
    pub fn set_quiet_marks(&self, count: u32) {
        self.head().quiet_marks.store(count, Relaxed);
    }

    /// What the latest run said of that.
    pub fn quiet_marks(&self) -> u32 {
        self.head().quiet_marks.load(Relaxed)
    }

    /// Sets a notice.
    pub fn notice(&self, notice: Notice) {
        if !self.noticed(notice) {
            self.head().notices.fetch_or(notice as u32, Relaxed);
        }
    }

    /// The notices that any process has set, as bits.
    pub fn notices(&self) -> u32 {
        self.head().notices.load(Relaxed)
    }

    /// Whether any process has set this notice.
    pub fn noticed(&self, notice: Notice) -> bool {
        self.notices() & notice as u32 != 0
    }

    /// Says why the process is about to end before it has taken a job.
    pub fn set_fault(&self, fault: Fault, value: u64) {
        self.head().fault_value.store(value, Relaxed);
        self.head().fault.store(fault as u32, Release);
    }

    /// What [`Channel::set_fault`] said.
    pub fn fault(&self) -> Option<(Fault, u64)> {
        Some((
            Fault::from_number(self.head().fault.load(Acquire))?,
            self.head().fault_value.load(Relaxed),
        ))
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map` made, and no lane outlives the channel.
        unsafe { libc::munmap(self.base.cast(), total_bytes(&self.settings)) };
    }
}

/// Jobs one way and messages the other, between one recorder thread and one process at a time.
#[derive(Clone, Copy)]
pub struct Lane<'a> {
    base: *mut u64,
    job_words: usize,
    channel: PhantomData<&'a Channel>,
}

// SAFETY: a lane is a view of a `Channel`, which is `Sync`.
unsafe impl Send for Lane<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for Lane<'_> {}

impl<'a> Lane<'a> {
    fn control(self) -> &'a Control {
        // SAFETY: a lane's first page holds a `Control`, in which any bytes are valid.
        unsafe { &*self.base.cast() }
    }

    fn slot(self, count: u32) -> *mut u64 {
        self.base.wrapping_add(PAGE_WORDS + (count % SLOTS) as usize * SLOT_WORDS)
    }

    fn job_area(self) -> *mut u64 {
        self.base.wrapping_add(PAGE_WORDS + SLOTS as usize * SLOT_WORDS)
    }

    /// Hands the plugin a job, once the last one's process has ended. `None` if it does not fit.
    pub fn post(self, job: &Job<'_>) -> Option<()> {
        // SAFETY: the area is inside the mapping, and no job is running.
        job.write(unsafe { slice::from_raw_parts_mut(self.job_area(), self.job_words) })?;
        self.control().fault.store(0, Relaxed);
        self.control().posted.fetch_add(1, Release);
        wake(&self.control().posted);
        Some(())
    }

    /// Waits for the next job, and takes it.
    pub fn await_job(self) -> Option<Job<'a>> {
        let done = self.control().taken.fetch_add(1, Relaxed);
        while self.control().posted.load(Acquire) == done {
            wait(&self.control().posted, done, Duration::from_secs(60));
        }
        // SAFETY: the area is inside the mapping, and the recorder leaves it alone during a job.
        Job::read(unsafe { slice::from_raw_parts(self.job_area(), self.job_words) })
    }

    /// Gives the next slot's messages to `read`. `None` if none came within `patience`.
    pub fn receive<T>(self, patience: Duration, read: impl FnOnce(Messages<'_>) -> T) -> Option<T> {
        let Control { produced, consumed, .. } = self.control();
        let count = consumed.load(Relaxed);
        if produced.load(Acquire) == count {
            wait(produced, count, patience);
            if produced.load(Acquire) == count {
                return None;
            }
        }
        // SAFETY: the slot is inside the mapping, and is ours until `consumed` counts it.
        let slot = unsafe { slice::from_raw_parts(self.slot(count), SLOT_WORDS) };
        let result = read(Messages(&slot[1..(slot[0] as usize).clamp(1, SLOT_WORDS)]));
        consumed.store(count.wrapping_add(1), Release);
        // A producer that found the ring full sleeps until half of it is free.
        if produced.load(Acquire).wrapping_sub(count) == SLOTS / 2 + 1 {
            wake(consumed);
        }
        Some(result)
    }

    /// Says which process forks this lane's runs.
    pub fn set_server(self, id: i32) {
        self.control().server.store(id as u32, Release);
    }

    /// That process, once it has started.
    pub fn server(self) -> Option<i32> {
        Some(self.control().server.load(Acquire) as i32).filter(|id| *id > 0)
    }

    /// Says which process is running the job, or zero for none.
    pub fn set_process(self, id: i32) {
        self.control().process.store(id as u32, Release);
    }

    /// The process that is running the job.
    pub fn process(self) -> Option<i32> {
        Some(self.control().process.load(Acquire) as i32).filter(|id| *id > 0)
    }

    /// Says why the job's process is about to end.
    pub fn set_fault(self, fault: Fault, value: u64) {
        self.control().fault_value.store(value, Relaxed);
        self.control().fault.store(fault as u32, Release);
    }

    /// What [`Lane::set_fault`] said during this job.
    pub fn fault(self) -> Option<(Fault, u64)> {
        Some((
            Fault::from_number(self.control().fault.load(Acquire))?,
            self.control().fault_value.load(Relaxed),
        ))
    }
}

/// The plugin's end of a lane's ring. A lane has one at a time.
///
/// A slot is its length in words, then messages. The last message is always an open one of
/// events, so that adding an event is one store.
#[repr(C)]
pub struct Producer {
    cursor: *mut u64,
    limit: *mut u64,
    /// The header of the open message.
    open: *mut u64,
    lane: Option<Lane<'static>>,
}

impl Producer {
    /// A producer that drops all it is given.
    pub const DETACHED: Self =
        Self { cursor: ptr::null_mut(), limit: ptr::null_mut(), open: ptr::null_mut(), lane: None };

    /// Starts writing to `lane`.
    pub fn new(lane: Lane<'static>) -> Self {
        Self { lane: Some(lane), ..Self::DETACHED }
    }

    /// Appends an event.
    #[inline(always)]
    pub fn push(&mut self, event: Event) {
        let cursor = self.cursor;
        if cursor < self.limit {
            self.cursor = cursor.wrapping_add(1);
            // SAFETY: the cursor is inside the slot that this producer owns.
            unsafe { cursor.write(event.0) };
        } else {
            self.push_to_next_slot(event);
        }
    }

    #[cold]
    #[inline(never)]
    extern "C" fn push_to_next_slot(&mut self, event: Event) {
        if self.reserve(1) {
            self.push(event);
        }
    }

    /// Appends encoded messages, each of which must fit a slot.
    pub fn send(&mut self, encoded: &[u64]) {
        let mut messages = Messages(encoded);
        while let Some(words) = messages.next_words() {
            if self.reserve(words.len() + 1) {
                self.close_events();
                // SAFETY: `reserve` found room for the words and for the next header.
                unsafe { self.cursor.copy_from_nonoverlapping(words.as_ptr(), words.len()) };
                self.open_events(self.cursor.wrapping_add(words.len()));
            }
        }
    }

    /// Hands over all that is written, and wakes the recorder.
    pub fn flush(&mut self) {
        if let Some(lane) = self.lane {
            self.publish(lane);
            wake(&lane.control().produced);
        }
    }

    fn room(&self) -> usize {
        (self.limit.addr() - self.cursor.addr()) / 8
    }

    fn reserve(&mut self, words: usize) -> bool {
        let Some(lane) = self.lane else { return false };
        if self.room() < words {
            self.publish(lane);
            let Control { produced, consumed, .. } = lane.control();
            let count = produced.load(Relaxed);
            loop {
                let seen = consumed.load(Acquire);
                let waiting = count.wrapping_sub(seen);
                // Waking the recorder costs as much as filling a slot, so it is done in batches.
                if waiting == SLOTS / 2 || waiting >= SLOTS {
                    wake(produced);
                }
                if waiting < SLOTS {
                    break;
                }
                wait(consumed, seen, Duration::from_millis(20));
            }
            self.limit = lane.slot(count).wrapping_add(SLOT_WORDS);
            self.open_events(lane.slot(count).wrapping_add(1));
        }
        self.room() >= words
    }

    fn open_events(&mut self, at: *mut u64) {
        (self.open, self.cursor) = (at, at.wrapping_add(1));
    }

    fn close_events(&mut self) {
        match (self.cursor.addr() - self.open.addr()) / 8 - 1 {
            0 => self.cursor = self.open,
            // SAFETY: `open` is inside the slot that this producer owns.
            count => unsafe { self.open.write(events_header(count)) },
        }
    }

    fn publish(&mut self, lane: Lane<'static>) {
        if self.limit.is_null() {
            return;
        }
        self.close_events();
        let slot = self.limit.wrapping_sub(SLOT_WORDS);
        // SAFETY: this is the first word of the slot that this producer owns.
        unsafe { slot.write(((self.cursor.addr() - slot.addr()) / 8) as u64) };
        lane.control().produced.fetch_add(1, Release);
        *self = Self::new(lane);
    }
}

/// Sleeps while `word` holds `value`, at most for `patience`.
fn wait(word: &AtomicU32, value: u32, patience: Duration) {
    let timeout =
        libc::timespec { tv_sec: patience.as_secs() as _, tv_nsec: patience.subsec_nanos() as _ };
    // SAFETY: both pointers are valid for the call.
    unsafe {
        libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAIT, value, &raw const timeout)
    };
}

fn wake(word: &AtomicU32) {
    // SAFETY: the pointer is valid for the call.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
}

#[cfg(test)]
mod tests {
    use super::super::Message;
    use super::*;

    #[test]
    fn events_and_messages_arrive_in_order_through_a_full_ring() {
        let settings = Settings { lanes: 2, ..bytemuck::Zeroable::zeroed() };
        let channel = Box::leak(Box::new(
            Channel::create(&tempfile::tempfile().unwrap(), &settings).unwrap(),
        ));
        let lane = channel.lane(1).unwrap();
        let total = 200 * SLOT_WORDS as u64;
        std::thread::spawn(move || {
            let mut producer = Producer::new(lane);
            for count in 0..total {
                producer.push(Event(count));
                if count % 1000 == 0 || count == total - 1 {
                    let mut words = Vec::new();
                    Message::ProcessEnded(count as i32).encode(&mut words);
                    producer.send(&words);
                }
            }
            producer.flush();
        });
        let mut next = 0;
        while next < total {
            lane.receive(Duration::from_secs(1), |messages| {
                for message in messages {
                    match message.unwrap() {
                        Message::Events(events) => {
                            assert!(
                                events
                                    .iter()
                                    .map(|event| event.0)
                                    .eq(next..next + events.len() as u64)
                            );
                            next += events.len() as u64;
                        }
                        other => assert_eq!(other, Message::ProcessEnded(next as i32 - 1)),
                    }
                }
            });
        }
        assert!(channel.lane(2).is_none());
    }
}
