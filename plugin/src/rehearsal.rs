//! Sharing translations between runs.
//!
//! Most of a short forked run is QEMU translating the same code again. So a process runs the
//! fixed secret once, goes back to the first mark with its translations kept, and from then on
//! the runs of every lane are forked from it.
//!
//! A plugin cannot set registers. But a mark that is asked to park calls a function that puts
//! every register that matters on the stack. If two marks park at one depth, putting memory back
//! as it was at the first makes the second return as the first. Only memory may have changed in
//! between, so a system call ends the rehearsal, and the runs go on without it. The recorder
//! knows the instructions that change anything else.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use vestigia_trace::channel::{Extent, MAX_REHEARSED_EVENTS};
use vestigia_trace::mark::{Answer, Mark};

use crate::guest::{self, PAGE};
use crate::{host, lock, or_fail, qemu};

const GIVEN_UP: i32 = 1;

static ACTIVE: AtomicBool = AtomicBool::new(false);
static EVENTS_LEFT: AtomicU64 = AtomicU64::new(u64::MAX);
static WRITTEN_PAGES: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());
static LAST_PAGE: AtomicU64 = AtomicU64::new(u64::MAX);

/// Where a mark parked: an address in the function's frame, and that of the function.
pub type Parking = [u64; 2];

pub struct Rehearsal {
    /// A copy of this process as it was at the first mark.
    twin: i32,
    extent: Extent,
    marks_left: u32,
}

impl Rehearsal {
    pub fn begin(extent: Extent) -> Self {
        let Some(twin) = or_fail(host::fork()) else {
            loop {
                std::thread::park();
            }
        };
        ACTIVE.store(true, Relaxed);
        let marks_left = match extent {
            Extent::Marks(marks) => marks,
            Extent::Pass => {
                EVENTS_LEFT.store(MAX_REHEARSED_EVENTS, Relaxed);
                // The calls of `vestigia_next` before and after it.
                2
            }
        };
        Self { twin, extent, marks_left }
    }

    /// Lets each mark pass, and parks the last.
    pub fn answer(&mut self, mark: Mark, can_park: bool) -> Answer {
        match self.extent {
            Extent::Pass if mark != Mark::Next => return Answer::Yes,
            Extent::Marks(_) if mark == Mark::Next => give_up(),
            _ => self.marks_left = self.marks_left.saturating_sub(1),
        }
        match self.marks_left {
            1.. => Answer::Yes,
            0 if can_park => Answer::Park,
            0 => give_up(),
        }
    }

    /// Puts the guest's memory back as it was at the first mark. Signals must be quiet.
    pub fn rewind(&self) {
        ACTIVE.store(false, Relaxed);
        let mut bytes = [0; PAGE as usize];
        for page in lock(&WRITTEN_PAGES).iter() {
            let restored = host::copy_from(self.twin, page * PAGE, &mut bytes)
                .and_then(|()| host::copy_out(page * PAGE, &bytes));
            restored.unwrap_or_else(|| give_up());
        }
        host::kill(self.twin);
        or_fail(host::wait_for(self.twin, false, || {}));
    }
}

pub fn is_active() -> bool {
    ACTIVE.load(Relaxed)
}

/// Ends this process. The one that forked it still serves the lane.
pub fn give_up() -> ! {
    host::exit(GIVEN_UP)
}

#[inline(never)]
pub extern "C" fn count_event() {
    // A rehearsal has one thread, so the two steps need not be one.
    let left = EVENTS_LEFT.load(Relaxed).checked_sub(1).unwrap_or_else(|| give_up());
    EVENTS_LEFT.store(left, Relaxed);
}

#[inline(never)]
pub extern "C" fn note_access(description: u32, address: u64) {
    count_event();
    let access = vestigia_trace::event::Event::access_by(0).at(0, qemu::access_shape(description));
    if access.is_store() {
        let first = guest::host_address(address);
        for page in [first / PAGE, first.wrapping_add(u64::from(access.access_bytes()) - 1) / PAGE]
        {
            if LAST_PAGE.load(Relaxed) != page {
                LAST_PAGE.store(page, Relaxed);
                lock(&WRITTEN_PAGES).insert(page);
            }
        }
    }
}
