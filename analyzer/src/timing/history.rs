//! An even sample of a run's pairs, in bounded memory, for the plot and the medians.

use ct_timing::Frame;

const MAX_POINTS: usize = 1 << 15;
/// The first pairs are all kept: the evidence and the interval move fastest there.
const EARLY_PAIRS: u64 = 256;

/// One pair, and the state of the test after it.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    /// The evidence and the effect interval.
    pub frame: Frame,
    /// The readings of class A and class B.
    pub readings: [u64; 2],
}

/// The early pairs, every `2^thinning`th of the rest, and the last.
#[derive(Clone, Debug, Default)]
pub struct History {
    points: Vec<Point>,
    thinning: u32,
}

impl History {
    /// Adds the next pair.
    pub fn push(&mut self, point: Point) {
        if self.points.len() == MAX_POINTS {
            self.thinning += 1;
            let thinning = self.thinning;
            self.points.retain(|point| is_kept(point, thinning));
        }
        self.points.pop_if(|last| !is_kept(last, self.thinning));
        self.points.push(point);
    }

    /// The pairs that were kept, in order.
    pub fn points(&self) -> &[Point] {
        &self.points
    }

    /// The kept readings of class A and of class B, each in ascending order.
    pub fn sorted_readings(&self) -> [Vec<u64>; 2] {
        [0, 1].map(|class| {
            let mut readings: Vec<u64> =
                self.points.iter().map(|point| point.readings[class]).collect();
            readings.sort_unstable();
            readings
        })
    }
}

fn is_kept(point: &Point, thinning: u32) -> bool {
    point.frame.pair <= EARLY_PAIRS || point.frame.pair.trailing_zeros() >= thinning
}
