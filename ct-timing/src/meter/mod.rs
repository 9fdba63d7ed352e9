//! Clocks and counters.

mod counter;
mod counter_meter;
mod wall_clock;

// The architectures that the bindings cover. Cargo.toml has the same list.
#[cfg_attr(
    not(all(
        target_os = "linux",
        any(
            target_arch = "x86_64",
            target_arch = "x86",
            target_arch = "aarch64",
            target_arch = "riscv64",
            target_arch = "powerpc64",
            target_arch = "loongarch64",
            target_arch = "s390x"
        )
    )),
    path = "perf_unsupported.rs"
)]
mod perf;

pub use counter::{Counter, PerfEvent, UnknownCounter};
pub use counter_meter::{CounterMeter, SplitMeter};
pub use wall_clock::WallClock;

use crate::MeterError;

/// Measures a batch of calls, as a `u64` or as a [`SplitReading`](crate::SplitReading).
///
/// ```
/// use ct_timing::Meter;
/// use std::cell::Cell;
///
/// /// Reads a cost that the target itself keeps count of.
/// struct Steps<'a>(&'a Cell<u64>);
///
/// impl Meter for Steps<'_> {
///     fn measure(&mut self, batch: u64, mut action: impl FnMut()) -> u64 {
///         self.0.set(0);
///         (0..batch).for_each(|_| action());
///         self.0.get()
///     }
/// }
///
/// let steps = Cell::new(0);
/// assert_eq!(Steps(&steps).measure(4, || steps.set(steps.get() + 3)), 12);
/// ```
pub trait Meter<R = u64> {
    /// Starts, calls `action` `batch` times, stops, and returns the total.
    fn measure(&mut self, batch: u64, action: impl FnMut()) -> R;

    /// Whether the readings so far are real. A run asks after each pair, so that a broken meter
    /// ends in an error and not in a pass.
    ///
    /// # Errors
    ///
    /// The failure that spoiled a reading.
    fn status(&self) -> Result<(), MeterError> {
        Ok(())
    }
}
