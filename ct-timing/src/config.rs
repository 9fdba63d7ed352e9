//! The settings of a run.

use crate::Error;

/// The settings of a run.
///
/// ```
/// let config = ct_timing::Config { budget: 20_000, batch: 16, ..Default::default() };
/// assert!(config.validate().is_ok());
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(default, deny_unknown_fields))]
pub struct Config {
    /// The most that a false rejection may be likely, strictly between 0 and 1. Default 1e-6.
    pub alpha: f64,
    /// The most pairs to test, warmup aside. Default 100 000.
    pub budget: u64,
    /// How often one reading calls the target, on the same input. At least 1, the default.
    pub batch: u64,
    /// Pairs that set the test's scale and are not evidence. At least 1; default 50.
    pub warmup: usize,
    /// Fixes which class goes first in each pair. `None`, the default, asks the system for a
    /// seed. The guarantee needs this to be unrelated to any seed that the samplers use.
    pub order_seed: Option<u64>,
    /// Tolerates a mean difference up to this fraction of the median reading. Only means are
    /// then tested, so a leak in variance alone passes. Default `None`.
    pub margin: Option<f64>,
}

impl Default for Config {
    fn default() -> Self {
        Self { alpha: 1e-6, budget: 100_000, batch: 1, warmup: 50, order_seed: None, margin: None }
    }
}

impl Config {
    /// Checks every range. Each run does this before it measures anything.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidConfig`], for the first field that is out of range.
    pub fn validate(&self) -> Result<(), Error> {
        if !(self.alpha > 0.0 && self.alpha < 1.0) {
            let reason = format!("must lie strictly between 0 and 1, not {}", self.alpha);
            return Err(Error::invalid("alpha", reason));
        }
        if self.batch == 0 {
            return Err(Error::invalid("batch", "must be at least 1"));
        }
        if self.warmup == 0 {
            return Err(Error::invalid("warmup", "must be at least 1"));
        }
        match self.margin {
            Some(margin) if !(margin.is_finite() && margin > 0.0) => {
                let reason = format!("must be finite and above 0, not {margin}");
                Err(Error::invalid("margin", reason))
            }
            _ => Ok(()),
        }
    }

    /// At this `alpha`, fewer pairs than this cannot reject, whatever their readings.
    pub fn least_pairs(&self) -> u64 {
        (-self.alpha.ln() / crate::stats::LARGEST_STAKE.ln_1p()).ceil() as u64
    }
}
