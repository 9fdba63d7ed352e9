//! The statistics of one channel. Nothing here measures anything.
//!
//! If the class does not matter, swapping a pair's readings leaves their distribution as it
//! was. A score that changes sign under that swap then has mean zero, and no strategy of betting
//! on it gains on average. Ville's inequality turns that into the guarantee: such a gambler's
//! wealth ever reaches 1/alpha with probability at most alpha.

mod bettor;
mod channel;
mod interval;
mod median;
mod scale;
mod trimmed;

pub(crate) use channel::Channel;

/// No bet wins more than this share of what its gambler has.
pub(crate) const LARGEST_STAKE: f64 = 0.85;

/// The three clipping bounds, as multiples of the tightest.
const WIDTHS: [f64; 3] = [1.0, 4.0, 16.0];

fn difference(a: u64, b: u64) -> f64 {
    a as f64 - b as f64
}
