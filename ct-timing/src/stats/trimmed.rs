//! The bet that finds a small, steady shift soonest: on the difference, trimmed to its usual size.
//!
//! The size follows the latest pairs, so a slow warmup or a drifting host does not blunt it. It is
//! always settled before the pair that it scores, which keeps the game fair.

use super::bettor::log_mean;
use super::{LARGEST_STAKE, difference};

/// A fixed stake wastes nothing on learning, and one of these is near the best for any shift that
/// the default budget can find. Each is bet both ways.
const STAKES: [f64; 8] = [LARGEST_STAKE, 0.53, 0.33, 0.21, 0.13, 0.08, 0.05, 0.03];
/// The size is that which this share of the latest differences, and at most so many, stay within.
const PERCENTILE: usize = 90;
const WINDOW: usize = 256;

#[derive(Clone, Debug)]
pub(super) struct Trimmed {
    size: f64,
    /// A ring of the latest differences' sizes.
    gaps: [f64; WINDOW],
    seen: usize,
    /// When the size is next learnt.
    due: usize,
    log_wealths: [[f64; 2]; STAKES.len()],
    pub(super) log_wealth: f64,
    pub(super) peak: f64,
}

impl Trimmed {
    pub(super) fn after_warmup(warmup: &[(u64, u64)]) -> Self {
        let mut trimmed = Self {
            size: 1.0,
            gaps: [0.0; WINDOW],
            seen: 0,
            due: 0,
            log_wealths: Default::default(),
            log_wealth: 0.0,
            peak: 0.0,
        };
        warmup.iter().for_each(|&(a, b)| trimmed.remember(difference(a, b)));
        trimmed
    }

    pub(super) fn observe(&mut self, difference: f64) {
        if self.seen >= self.due {
            self.learn_size();
        }
        let score = (difference / self.size).clamp(-1.0, 1.0);
        for ([up, down], stake) in self.log_wealths.iter_mut().zip(STAKES) {
            *up += (stake * score).ln_1p();
            *down += (-stake * score).ln_1p();
        }
        self.log_wealth = log_mean(self.log_wealths.as_flattened().iter().copied());
        self.peak = self.peak.max(self.log_wealth);
        self.remember(difference);
    }

    fn remember(&mut self, difference: f64) {
        self.gaps[self.seen % WINDOW] = difference.abs();
        self.seen += 1;
    }

    /// Warmup has at least one pair, so there is a gap.
    fn learn_size(&mut self) {
        let (mut gaps, count) = (self.gaps, self.seen.min(WINDOW));
        let rank = count * PERCENTILE / 100;
        self.size = gaps[..count].select_nth_unstable_by(rank, f64::total_cmp).1.max(1.0);
        self.due = self.seen + count;
    }
}
