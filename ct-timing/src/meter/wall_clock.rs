//! Elapsed time.

use std::time::Instant;

use super::Meter;

/// Monotonic nanoseconds, on any platform.
///
/// This is [`Instant`], which on macOS reads `CLOCK_UPTIME_RAW`. A tick can be tens of
/// nanoseconds long, so give a short target a [batch](crate::Config::batch).
#[derive(Clone, Copy, Debug, Default)]
pub struct WallClock;

impl Meter for WallClock {
    fn measure(&mut self, batch: u64, mut action: impl FnMut()) -> u64 {
        let start = Instant::now();
        for _ in 0..batch {
            action();
        }
        u64::try_from(start.elapsed().as_nanos()).unwrap_or(u64::MAX)
    }
}
