//! Calibration, the test and its controls, over any source of readings.

use std::time::{Duration, Instant};

use ct_timing::{
    Assessment, Attribution, Calibration, Class, Config, Error, PairTest, Phase, Reading, Report,
    Split, SplitReading, calibrate_batch_from,
};

use super::history::{History, Point};
use super::meter::{Meter, Sample};
use crate::model::problem::{Problem, Result};
use crate::os::progress_bar;

/// An artefact that took n pairs to reject the test would take about as many in a control.
const CONTROL_FACTOR: u64 = 4;
const MIN_CONTROL_PAIRS: u64 = 500;

/// Something that can be timed on the secrets of either class.
pub trait Measurable {
    /// How many passes are worth asking for at once.
    fn block_passes(&self) -> u64;

    /// For each of `classes` in turn, the sum of `batch` passes on one secret of that class.
    /// It stops short once `deadline` has passed.
    fn measure(&mut self, classes: &[Class], batch: u64, deadline: Instant) -> Result<Vec<Sample>>;
}

/// How to test.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// What to read.
    pub meter: Meter,
    /// The statistics. Its `batch` counts only if `calibrate` is false.
    pub config: Config,
    /// Whether to choose the batch by measuring.
    pub calibrate: bool,
    /// The longest that calibration and the test may take together, and each control alone.
    pub time_limit: Duration,
}

/// What was measured. Each list has an entry for each of the meter's channels.
#[derive(Clone, Debug)]
pub struct Measurements {
    /// How the batch was chosen, unless the user chose it.
    pub calibration: Option<Calibration>,
    /// The test of class A against class B.
    pub assessments: Vec<Assessment>,
    /// The controls. Empty unless some channel rejected.
    pub controls: Vec<Attribution>,
    /// Whether the time limit ended the test.
    pub out_of_time: bool,
    /// The course of the first channel.
    pub history: History,
}

impl Settings {
    /// Checks every range, before anything is started.
    pub fn validate(&self) -> Result<()> {
        self.config.validate().map_err(explain)?;
        let least = self.config.least_pairs();
        if self.config.budget < least {
            return Err(Problem::new(
                format!("invalid --budget: at this alpha, no leak can show in under {least} pairs"),
                "give it thousands",
            ));
        }
        Ok(())
    }
}

/// Calibrates, tests, and after a rejection runs the controls. `deadline` ends the test.
pub fn conduct(
    subject: &mut impl Measurable,
    settings: &Settings,
    deadline: Instant,
) -> Result<Measurements> {
    let Settings { meter, mut config, time_limit, .. } = *settings;
    let calibration =
        settings.calibrate.then(|| calibrate(subject, meter, deadline)).transpose()?;
    config.batch = calibration.as_ref().map_or(config.batch, |calibration| calibration.batch);

    let mut run = |trial: Trial| match meter {
        Meter::Split => trial.run::<SplitReading>(subject, meter),
        _ => trial.run::<u64>(subject, meter),
    };
    let test = run(Trial { label: "testing", classes: [Class::A, Class::B], config, deadline })?;

    let rejected =
        test.assessments.iter().map(|test| &test.report).find(|report| report.rejected());
    let mut controls = Vec::new();
    if let Some(Report { pairs, .. }) = rejected {
        config.budget =
            pairs.saturating_mul(CONTROL_FACTOR).max(MIN_CONTROL_PAIRS).min(config.budget);
        let mut control = |label, class| {
            run(Trial { label, classes: [class; 2], config, deadline: Instant::now() + time_limit })
        };
        let (aa, bb) = (control("control A/A", Class::A)?, control("control B/B", Class::B)?);
        let pairs = aa.assessments.into_iter().zip(bb.assessments);
        controls = pairs.map(|(aa, bb)| Attribution::from_reports(aa.report, bb.report)).collect();
    }
    Ok(Measurements { calibration, controls, ..test })
}

fn calibrate(
    subject: &mut impl Measurable,
    meter: Meter,
    deadline: Instant,
) -> Result<Calibration> {
    // A counter of rare events would take minutes to reach calibration's target, so the clock
    // caps the batch: a reading is large enough once it takes this many times as many ns.
    const CLOCK_SLACK: u64 = 16;
    calibrate_batch_from(|batch| match subject.measure(&[Class::A], batch, deadline)?.first() {
        Some(sample) => Ok(meter.leading(*sample).max(sample.nanoseconds / CLOCK_SLACK)),
        None => Err(Problem::new(
            "the time limit ran out during calibration, so nothing was tested",
            "raise --time-limit",
        )),
    })
}

/// One run of the statistical test.
struct Trial {
    label: &'static str,
    /// Whose secrets stand for A and for B.
    classes: [Class; 2],
    config: Config,
    deadline: Instant,
}

impl Trial {
    fn run<R: Channels>(self, subject: &mut impl Measurable, meter: Meter) -> Result<Measurements> {
        let Config { batch, budget, margin, .. } = self.config;
        let is_control = self.classes[0] == self.classes[1];
        // A control tests for no difference at all, which also suits any margin; its own
        // warm-up might find the margin out of range.
        let config = Config { margin: margin.filter(|_| !is_control), ..self.config };
        let mut test = PairTest::<R>::new(&config).map_err(explain)?;
        let mut history = History::default();
        let bar = progress_bar(self.label, budget);
        while !test.is_finished() && Instant::now() < self.deadline {
            let pairs = (subject.block_passes() / 2 / batch).max(1);
            let orders: Vec<_> = test.upcoming().take(pairs as usize).collect();
            let classes = orders.iter().flat_map(|order| order.classes());
            let classes: Vec<Class> = classes.map(|class| self.classes[class.index()]).collect();
            let samples = subject.measure(&classes, batch, self.deadline)?;
            for (order, &[first, second]) in orders.iter().zip(samples.as_chunks().0) {
                let phase =
                    test.push(R::of(meter, first), R::of(meter, second)).map_err(explain)?;
                if let (Phase::Main, Some(frame)) = (phase, test.frame()) {
                    let readings = order.by_class(meter.leading(first), meter.leading(second));
                    history.push(Point { frame, readings: readings.into() });
                }
            }
            if let Some(frame) = test.frame() {
                bar.set_position(frame.pair);
                let threshold = -config.alpha.ln();
                bar.set_message(format!("evidence {:.1} of {threshold:.1}", frame.log_e));
            }
        }
        Ok(Measurements {
            calibration: None,
            assessments: R::list(test.assessment().map_err(explain)?),
            controls: Vec::new(),
            out_of_time: !test.is_finished(),
            history,
        })
    }
}

/// The two shapes of reading, treated alike.
trait Channels: Reading {
    fn of(meter: Meter, sample: Sample) -> Self;
    fn list(assessments: Self::PerChannel<Assessment>) -> Vec<Assessment>;
}

impl Channels for u64 {
    fn of(meter: Meter, sample: Sample) -> Self {
        meter.leading(sample)
    }

    fn list(assessment: Assessment) -> Vec<Assessment> {
        vec![assessment]
    }
}

impl Channels for SplitReading {
    fn of(_: Meter, sample: Sample) -> Self {
        Self { cycles: sample.count, nanoseconds: sample.nanoseconds }
    }

    fn list(Split { cycles, period, wall }: Split<Assessment>) -> Vec<Assessment> {
        vec![cycles, period, wall]
    }
}

/// Puts an error of the library in terms of the command line.
fn explain(error: Error) -> Problem {
    match error {
        Error::InvalidConfig { field, reason } => {
            Problem::new(format!("invalid --{field}: {reason}"), "")
        }
        Error::WarmupZeroDuration => Problem::new(
            "the meter read zero during warmup, so it cannot resolve the harness",
            "raise --batch, or choose another --meter",
        ),
        Error::WarmupIncomplete { .. } => {
            Problem::new(format!("out of time: {error}"), "raise --time-limit, or lower --batch")
        }
        _ => Problem::new(error.to_string(), ""),
    }
}
