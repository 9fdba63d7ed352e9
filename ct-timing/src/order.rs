//! Which class is measured first in each pair.
//!
//! Nothing here branches on the order: a branch would leave a trace of it in the predictor,
//! where the readings could pick it up.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::hint::black_box;
use std::time::Instant;

use crate::Rng;

/// One of the two kinds of input that a test compares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Class {
    /// The fixed secret, in a fix-versus-random test.
    A = 0,
    /// Random secrets, in a fix-versus-random test.
    B = 1,
}

impl Class {
    /// 0 for A and 1 for B, to select from an array without a branch.
    pub fn index(self) -> usize {
        self as usize
    }
}

/// The coin toss that arranges one pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Order {
    bit: u64,
}

impl Order {
    /// The two classes, in the order in which to measure them.
    pub fn classes(self) -> [Class; 2] {
        const BOTH: [Class; 2] = [Class::A, Class::B];
        let first = (self.bit & 1) as usize;
        [BOTH[first], BOTH[first ^ 1]]
    }

    /// Turns readings in time order into (A's, B's).
    pub fn by_class(self, first: u64, second: u64) -> (u64, u64) {
        let swap = (first ^ second) & black_box(self.bit.wrapping_neg());
        (first ^ swap, second ^ swap)
    }
}

/// Warmup's orders, then the main phase's. Each phase has its own generator, so that the
/// length of warmup does not move the main phase's orders.
#[derive(Clone, Debug)]
pub(crate) struct Orders {
    warmup_left: usize,
    warmup: Rng,
    main: Rng,
}

impl Orders {
    pub(crate) fn new(seed: u64, warmup: usize) -> Self {
        let mut seeds = Rng::new(seed);
        Self {
            warmup_left: warmup,
            warmup: Rng::new(seeds.next_u64()),
            main: Rng::new(seeds.next_u64()),
        }
    }

    pub(crate) fn draw(&mut self) -> Order {
        let generator = if self.warmup_left > 0 {
            self.warmup_left -= 1;
            &mut self.warmup
        } else {
            &mut self.main
        };
        Order { bit: generator.next_u64() & 1 }
    }
}

pub(crate) fn fresh_seed() -> u64 {
    getrandom::u64().unwrap_or_else(|_| {
        // Hashing is the only portable way to get a number out of an `Instant`.
        let mut hasher = DefaultHasher::new();
        Instant::now().hash(&mut hasher);
        hasher.finish()
    })
}
