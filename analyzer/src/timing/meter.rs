//! What is read at each end of the timed region.

use std::fmt;
use std::os::fd::{FromRawFd, OwnedFd};
use std::str::FromStr;

use ct_timing::{Counter, MeterError};
use perf_event_open_sys::{bindings, perf_event_open};

use crate::problem::{Problem, Result};

/// The wall clock, a counter, or cycles and the wall clock together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meter {
    /// Monotonic nanoseconds.
    Wall,
    /// One of the kernel's counters.
    Counter(Counter),
    /// Cycles, the length of a cycle and the wall clock, on the same executions.
    Split,
}

/// How far the meters moved over some timed regions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sample {
    /// The counter, or 0 without one.
    pub count: u64,
    /// The wall clock.
    pub nanoseconds: u64,
}

impl Meter {
    /// The name and unit of each series that is tested. The first is the one that stops a run.
    pub fn channels(self) -> Vec<(&'static str, &'static str)> {
        const WALL: (&str, &str) = ("wall", "ns");
        match self {
            Self::Wall => vec![WALL],
            Self::Counter(Counter::TaskClock) => vec![(Counter::TaskClock.name(), "ns")],
            Self::Counter(counter) => vec![(counter.name(), counter.name())],
            Self::Split => vec![("cycles", "cycles"), ("period", "fs"), WALL],
        }
    }

    /// The reading of the first channel.
    pub fn leading(self, sample: Sample) -> u64 {
        if self == Self::Wall { sample.nanoseconds } else { sample.count }
    }

    /// Opens the counter, if there is one, for the next program that this thread starts. Read
    /// there, the descriptor gives the sum over all that program's threads.
    #[allow(unsafe_code)]
    pub fn open_for_child(self) -> Result<Option<OwnedFd>> {
        let counter = match self {
            Self::Wall => return Ok(None),
            Self::Counter(counter) => counter,
            Self::Split => Counter::Cycles,
        };
        let event = counter.perf_event();
        let mut attr = bindings::perf_event_attr::default();
        attr.size = size_of_val(&attr) as u32;
        attr.type_ = event.event_type;
        attr.config = event.config;
        attr.set_exclude_kernel(event.exclude_kernel.into());
        attr.set_exclude_hv(event.exclude_hypervisor.into());
        // Our own copy stays off, since we never call exec.
        attr.set_disabled(1);
        attr.set_inherit(1);
        attr.set_enable_on_exec(1);
        let flags = bindings::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: `attr` is initialised, states its own size, and outlives the call.
        let descriptor = unsafe { perf_event_open(&mut attr, 0, -1, -1, flags) };
        if descriptor < 0 {
            let error = MeterError::OpenFailed(nix::errno::Errno::last_raw());
            return Err(Problem::new(
                format!("{counter}: {error}"),
                "--meter wall works everywhere",
            ));
        }
        // SAFETY: the kernel has just made this descriptor, so nothing else owns it.
        Ok(Some(unsafe { OwnedFd::from_raw_fd(descriptor) }))
    }
}

impl fmt::Display for Meter {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Wall => out.write_str("wall"),
            Self::Counter(counter) => counter.fmt(out),
            Self::Split => out.write_str("split"),
        }
    }
}

impl FromStr for Meter {
    type Err = String;

    /// Reads the value of `--meter`.
    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_ascii_lowercase().replace('_', "-").as_str() {
            "wall" | "wall-clock" => Ok(Self::Wall),
            name => name.parse().map(Self::Counter).map_err(|_| {
                format!("choose from wall, {}", Counter::ALL.map(Counter::name).join(", "))
            }),
        }
    }
}
