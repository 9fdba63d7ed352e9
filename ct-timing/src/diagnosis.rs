//! Hints on how to read a report.

use std::fmt;

use crate::{Report, Verdict};

/// How far the leading peak must be ahead of the next to name a shape.
const CLEAR_LEAD: f64 = 1.5;
/// Warmup aims to clip under 1% of pairs, so this many means that it was not typical.
const HIGH_CLIP_RATE: f64 = 0.05;

/// The kind of difference that the evidence mostly came from. A hint, with no guarantee.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
pub enum LeakShape {
    /// One class is the slower in most pairs.
    Asymmetry,
    /// Typical readings are shifted.
    BulkShift,
    /// One class is now and then far slower.
    RareOutlier,
    /// The distributions differ in spread or at some quantile. Rare outliers often land here.
    CdfShift,
    /// No kind stands out, as is usual for a very small shift.
    Mixed,
}

impl fmt::Display for LeakShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Asymmetry => "one class is the slower in most pairs",
            Self::BulkShift => "typical readings are shifted",
            Self::RareOutlier => "one class has rare, large outliers",
            Self::CdfShift => "the distributions differ in spread or at a quantile",
            Self::Mixed => "no one kind of difference stands out",
        })
    }
}

/// The shares of pairs that differed by more than each clipping bound.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct ClipRates {
    /// Beyond [`Report::bound`].
    pub tight: f64,
    /// Beyond 4 times the bound.
    pub wide: f64,
    /// Beyond 16 times the bound.
    pub widest: f64,
}

/// Something worth knowing about a report. `Display` includes what to do about it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
pub enum Diagnostic {
    /// Over 5% of pairs were clipped. That costs power, not validity.
    HighClipRate(ClipRates),
    /// A pass that rules out little: the interval's half-width is this many times the bound.
    LowPower(f64),
    /// What a rejection mostly rests on.
    RejectionDriver(LeakShape),
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HighClipRate(rates) => write!(
                f,
                "{:.1}% of differences were clipped: raise `warmup` or `batch`",
                100.0 * rates.tight
            ),
            Self::LowPower(ratio) => write!(
                f,
                "the interval's half-width is {ratio:.1} times the clipping bound: raise `budget`"
            ),
            Self::RejectionDriver(shape) => shape.fmt(f),
        }
    }
}

/// Names the bets that did most to reject. It means nothing for a report that passed.
pub fn leak_shape(report: &Report) -> LeakShape {
    let peaks = &report.peaks;
    let mut ranked = vec![
        (peaks.tight, LeakShape::BulkShift),
        (peaks.wide.max(peaks.widest), LeakShape::RareOutlier),
    ];
    if report.margin.is_none() {
        ranked.push((peaks.sign, LeakShape::Asymmetry));
        ranked.push((report.peak_cdf().max(peaks.spread), LeakShape::CdfShift));
    }
    ranked.sort_by(|left, right| right.0.total_cmp(&left.0));
    match ranked[..] {
        [(best, shape), (next, _), ..] if best > CLEAR_LEAD * next => shape,
        _ => LeakShape::Mixed,
    }
}

/// Lists the diagnostics that apply, in the order in which [`Diagnostic`] declares them.
pub fn diagnose(report: &Report) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    let rate = |count: u64| count as f64 / report.pairs.max(1) as f64;
    let rates = ClipRates {
        tight: rate(report.clipped.tight),
        wide: rate(report.clipped.wide),
        widest: rate(report.clipped.widest),
    };
    if rates.tight > HIGH_CLIP_RATE {
        found.push(Diagnostic::HighClipRate(rates));
    }
    let half_width = report.effect.half_width();
    match report.verdict {
        Verdict::Pass if half_width > report.bound => {
            found.push(Diagnostic::LowPower(half_width / report.bound));
        }
        Verdict::Pass => {}
        Verdict::Reject => found.push(Diagnostic::RejectionDriver(leak_shape(report))),
    }
    found
}
