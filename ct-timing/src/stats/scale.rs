//! What warmup learns about the readings. It never changes afterwards, which keeps every score
//! a fixed function of the pair.

use super::difference;
use crate::Error;

const CUT_POINTS_PER_MILLE: [u64; 9] = [5, 20, 100, 250, 500, 750, 900, 980, 995];

#[derive(Clone, Debug)]
pub(super) struct Scale {
    /// The tightest clipping bound, at least 1.
    pub(super) bound: f64,
    /// Sorted and not empty. Both classes are pooled, so it favours neither.
    readings: Vec<u64>,
}

impl Scale {
    pub(super) fn learn(pairs: &[(u64, u64)]) -> Result<Self, Error> {
        let mut readings: Vec<u64> = pairs.iter().flat_map(|&(a, b)| [a, b]).collect();
        readings.sort_unstable();
        if readings.is_empty() || quantile(&readings, 990) == 0 {
            return Err(Error::WarmupZeroDuration);
        }
        let mut gaps: Vec<f64> = pairs.iter().map(|&(a, b)| difference(a, b).abs()).collect();
        gaps.sort_unstable_by(f64::total_cmp);
        let bound = (2.0 * quantile(&gaps, 990)).max(1.0);
        Ok(Self { bound, readings })
    }

    pub(super) fn median(&self) -> u64 {
        quantile(&self.readings, 500)
    }

    pub(super) fn cut_points(&self) -> Vec<u64> {
        let mut cuts = Vec::from(CUT_POINTS_PER_MILLE.map(|rank| quantile(&self.readings, rank)));
        cuts.dedup();
        cuts
    }

    /// 0 for a reading in the middle of warmup's, rising to 1 at either end.
    pub(super) fn extremeness(&self, reading: u64) -> f64 {
        let rank = self.readings.partition_point(|&seen| seen <= reading);
        (2.0 * rank as f64 / self.readings.len() as f64 - 1.0).powi(2)
    }

    /// Converts a margin from a fraction of the median into meter units.
    pub(super) fn tolerance(&self, margin: f64) -> Result<f64, Error> {
        let (tolerance, bound) = (margin * self.median() as f64, self.bound);
        if tolerance <= 0.0 {
            let reason = "the median reading is zero, and so is any share of it: raise `batch`";
            return Err(Error::invalid("margin", reason));
        }
        if tolerance >= bound {
            let reason = format!(
                "it tolerates {tolerance} meter units, but differences are clipped from {bound}: \
                 lower `margin`"
            );
            return Err(Error::invalid("margin", reason));
        }
        Ok(tolerance)
    }
}

/// `sorted` is not empty and `per_mille` is below 1000.
fn quantile<T: Copy>(sorted: &[T], per_mille: u64) -> T {
    sorted[(sorted.len() as u64 * per_mille / 1000) as usize]
}
