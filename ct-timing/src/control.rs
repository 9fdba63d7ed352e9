//! Runs that compare a class with itself. A rejection there is the harness's fault.

use std::fmt;

use crate::{Class, Config, Error, Hypothesis, Meter, Report, Split, SplitReading, run, run_split};

/// A hypothesis with one of its samplers serving both classes. See [`to_aa`] and [`to_bb`].
pub struct Control<'h, H> {
    hypothesis: &'h mut H,
    class: Class,
}

impl<H: Hypothesis> Hypothesis for Control<'_, H> {
    type Input = H::Input;
    type Output = H::Output;

    fn target(&mut self, input: &H::Input) -> H::Output {
        self.hypothesis.target(input)
    }

    fn prepare(&mut self) {
        self.hypothesis.prepare();
    }

    fn sample_a(&mut self) -> H::Input {
        self.hypothesis.sample(self.class)
    }

    fn sample_b(&mut self) -> H::Input {
        self.hypothesis.sample(self.class)
    }
}

/// The control that draws both classes from A's sampler.
pub fn to_aa<H: Hypothesis>(hypothesis: &mut H) -> Control<'_, H> {
    let class = Class::A;
    Control { hypothesis, class }
}

/// The control that draws both classes from B's sampler.
pub fn to_bb<H: Hypothesis>(hypothesis: &mut H) -> Control<'_, H> {
    let class = Class::B;
    Control { hypothesis, class }
}

/// Which controls rejected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
pub enum AttributionVerdict {
    /// Neither. A difference between the two samplers would still go unseen.
    ControlsPass,
    /// A/A alone.
    SampleAAsymmetry,
    /// B/B alone.
    SampleBAsymmetry,
    /// Both.
    PervasiveAsymmetry,
}

impl fmt::Display for AttributionVerdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ControlsPass => "neither class differs from itself",
            Self::SampleAAsymmetry => "class A differs from itself: the harness is at fault",
            Self::SampleBAsymmetry => "class B differs from itself: the harness is at fault",
            Self::PervasiveAsymmetry => "each class differs from itself: the harness is at fault",
        })
    }
}

/// The two controls, and what they say together.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Attribution {
    /// Which of them rejected.
    pub verdict: AttributionVerdict,
    /// The A/A run.
    pub aa: Report,
    /// The B/B run.
    pub bb: Report,
}

impl Attribution {
    /// Judges controls that were run elsewhere, such as through a [`PairTest`](crate::PairTest).
    pub fn from_reports(aa: Report, bb: Report) -> Self {
        let verdict = match (aa.rejected(), bb.rejected()) {
            (false, false) => AttributionVerdict::ControlsPass,
            (true, false) => AttributionVerdict::SampleAAsymmetry,
            (false, true) => AttributionVerdict::SampleBAsymmetry,
            (true, true) => AttributionVerdict::PervasiveAsymmetry,
        };
        Self { verdict, aa, bb }
    }

    /// Judges each channel of two split controls by its own reports.
    pub fn from_split_reports(aa: Split<Report>, bb: Split<Report>) -> Split<Self> {
        Split {
            cycles: Self::from_reports(aa.cycles, bb.cycles),
            period: Self::from_reports(aa.period, bb.period),
            wall: Self::from_reports(aa.wall, bb.wall),
        }
    }
}

impl fmt::Display for Attribution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\nA/A {}\nB/B {}", self.verdict, self.aa, self.bb)
    }
}

/// Runs the A/A control.
///
/// # Errors
///
/// As for [`run`].
pub fn run_aa(
    meter: &mut impl Meter,
    config: &Config,
    hypothesis: &mut impl Hypothesis,
) -> Result<Report, Error> {
    run(meter, config, &mut to_aa(hypothesis))
}

/// Runs the B/B control.
///
/// # Errors
///
/// As for [`run`].
pub fn run_bb(
    meter: &mut impl Meter,
    config: &Config,
    hypothesis: &mut impl Hypothesis,
) -> Result<Report, Error> {
    run(meter, config, &mut to_bb(hypothesis))
}

/// Runs the A/A control and then the B/B control.
///
/// # Errors
///
/// As for [`run`].
pub fn attribute(
    meter: &mut impl Meter,
    config: &Config,
    hypothesis: &mut impl Hypothesis,
) -> Result<Attribution, Error> {
    let aa = run_aa(meter, config, hypothesis)?;
    let bb = run_bb(meter, config, hypothesis)?;
    Ok(Attribution::from_reports(aa, bb))
}

/// Runs both controls as split runs. Consult the channels that rejected in the real run.
///
/// # Errors
///
/// As for [`run_split`].
pub fn attribute_split(
    meter: &mut impl Meter<SplitReading>,
    config: &Config,
    hypothesis: &mut impl Hypothesis,
) -> Result<Split<Attribution>, Error> {
    let aa = run_split(meter, config, &mut to_aa(hypothesis))?;
    let bb = run_split(meter, config, &mut to_bb(hypothesis))?;
    Ok(Attribution::from_split_reports(aa, bb))
}

/// Runs the test and, only if it rejects, the two controls.
///
/// # Errors
///
/// As for [`run`].
pub fn run_attributed(
    meter: &mut impl Meter,
    config: &Config,
    hypothesis: &mut impl Hypothesis,
) -> Result<(Report, Option<Attribution>), Error> {
    let report = run(meter, config, hypothesis)?;
    let attribution = report.rejected().then(|| attribute(meter, config, hypothesis));
    Ok((report, attribution.transpose()?))
}
