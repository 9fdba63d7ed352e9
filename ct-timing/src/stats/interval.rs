//! A confidence sequence for the mean clipped difference: the predictable plug-in empirical
//! Bernstein sequence of Waudby-Smith and Ramdas, on differences mapped into [0, 1].

use std::f64::consts::LN_2;

use crate::Interval;

/// Keeps the penalty finite: it grows without limit as a weight nears 1.
const MAX_WEIGHT: f64 = 0.8;

#[derive(Clone, Debug, Default)]
pub(super) struct MeanSequence {
    limit: f64,
    /// ln(2/alpha): half of alpha goes to each end.
    log_level: f64,
    count: f64,
    sum: f64,
    squared_deviations: f64,
    total_weight: f64,
    weighted_sum: f64,
    penalty: f64,
}

impl MeanSequence {
    pub(super) fn new(limit: f64, alpha: f64) -> Self {
        Self { limit, log_level: LN_2 - alpha.ln(), ..Self::default() }
    }

    pub(super) fn observe(&mut self, difference: f64) {
        let value = (self.clip(difference) + self.limit) / (2.0 * self.limit);
        self.count += 1.0;

        // Both use earlier pairs only. The 1/4 and 1/2 stand in for a pair before the first.
        let spread = (0.25 + self.squared_deviations) * self.count.ln_1p();
        let weight = (2.0 * self.log_level / spread).sqrt().min(MAX_WEIGHT);
        let predicted = (0.5 + self.sum) / self.count;

        self.total_weight += weight;
        self.weighted_sum += weight * value;
        self.penalty += (value - predicted).powi(2) * (-(-weight).ln_1p() - weight);
        self.sum += value;
        self.squared_deviations += (value - (0.5 + self.sum) / (self.count + 1.0)).powi(2);
    }

    pub(super) fn interval(&self) -> Interval {
        if self.count == 0.0 {
            return Interval { low: -self.limit, high: self.limit };
        }
        let radius = self.log_level + self.penalty;
        let in_meter_units =
            |sum: f64| self.clip(self.limit * (2.0 * sum / self.total_weight - 1.0));
        Interval {
            low: in_meter_units(self.weighted_sum - radius),
            high: in_meter_units(self.weighted_sum + radius),
        }
    }

    fn clip(&self, value: f64) -> f64 {
        value.clamp(-self.limit, self.limit)
    }
}
