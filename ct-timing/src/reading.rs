//! The two shapes of reading: one number, or cycles and time together.

use std::fmt;

/// What a meter returns for one batch: a `u64` or a [`SplitReading`].
///
/// A reading has one or more channels, and each channel gets a whole test of its own.
pub trait Reading: Copy + sealed::Channels {
    /// One `T` for each channel: `T` itself for `u64`, and [`Split<T>`] for [`SplitReading`].
    type PerChannel<T>;

    /// Calls `make` with each channel's index, and gathers the results.
    #[doc(hidden)]
    fn per_channel<T>(make: impl FnMut(usize) -> T) -> Self::PerChannel<T>;
}

pub(crate) mod sealed {
    /// Channel 0 is the one that stops a run.
    pub trait Channels {
        const COUNT: usize;

        fn channel(&self, index: usize) -> u64;
    }
}

impl Reading for u64 {
    type PerChannel<T> = T;

    fn per_channel<T>(mut make: impl FnMut(usize) -> T) -> T {
        make(0)
    }
}

impl sealed::Channels for u64 {
    const COUNT: usize = 1;

    fn channel(&self, _: usize) -> u64 {
        *self
    }
}

/// Cycles and wall time of one and the same execution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct SplitReading {
    /// Core cycles.
    pub cycles: u64,
    /// Elapsed time.
    pub nanoseconds: u64,
}

impl SplitReading {
    /// The mean length of a cycle in femtoseconds, rounded down. No cycles count as one.
    pub fn period(&self) -> u64 {
        let period = 1_000_000 * u128::from(self.nanoseconds) / u128::from(self.cycles.max(1));
        u64::try_from(period).unwrap_or(u64::MAX)
    }
}

impl Reading for SplitReading {
    type PerChannel<T> = Split<T>;

    fn per_channel<T>(mut make: impl FnMut(usize) -> T) -> Split<T> {
        Split { cycles: make(0), period: make(1), wall: make(2) }
    }
}

impl sealed::Channels for SplitReading {
    const COUNT: usize = 3;

    fn channel(&self, index: usize) -> u64 {
        match index {
            0 => self.cycles,
            1 => self.period(),
            _ => self.nanoseconds,
        }
    }
}

/// One result for each channel of a split run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Split<T> {
    /// Core cycles: whether the code is constant-time.
    pub cycles: T,
    /// Femtoseconds per cycle: whether the clock follows the data. Disregard it when `cycles`
    /// rejects, because reading the clock has a fixed cost that carries the difference over.
    pub period: T,
    /// Nanoseconds: what an observer with a stopwatch would see.
    pub wall: T,
}

impl<T: fmt::Display> fmt::Display for Split<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "cycles: {}", self.cycles)?;
        writeln!(f, "period: {}", self.period)?;
        write!(f, "wall: {}", self.wall)
    }
}
