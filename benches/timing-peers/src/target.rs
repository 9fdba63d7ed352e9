//! The function that every tool tests, with a leak of adjustable size.

use std::cell::Cell;
use std::hint::black_box;

pub const BASE_ROUNDS: u64 = 256;
pub const FIXED_SECRET: u64 = 0;

thread_local! {
    static CALLS: Cell<u64> = const { Cell::new(0) };
}

/// Counted here and not taken from the tools, so that warmup and calibration count for all.
pub fn calls() -> u64 {
    CALLS.get()
}

/// A leak's size is counted in these parts of a round.
pub const PARTS: u64 = 16;

/// A chain of dependent multiplications. Unless the secret is zero, it is longer by `leak` parts
/// of a round on average: a fraction of a round is a whole one for that share of the secrets.
#[inline(never)]
pub fn leaky_chain(secret: u64, leak: u64) -> u64 {
    CALLS.set(CALLS.get() + 1);
    let extra_rounds = (leak + secret % PARTS) / PARTS;
    let rounds = BASE_ROUNDS + extra_rounds * black_box(u64::from(secret != FIXED_SECRET));
    (0..rounds).fold(secret, |state, round| {
        (state ^ round).wrapping_mul(0x2545_F491_4F6C_DD1D).rotate_left(23)
    })
}
