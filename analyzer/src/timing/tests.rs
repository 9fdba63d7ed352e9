//! Verdicts on scripted readings, for what real hardware cannot be made to do on demand.

use std::time::{Duration, Instant};

use ct_timing::{Class, Config, Counter};
use vestigia_trace::secret::Secret;

use super::experiment::{Measurable, conduct};
use super::meter::Sample;
use super::outcome::Stop;
use super::*;
use crate::model::findings::Provenance;

/// Gives one pass's cycles and nanoseconds from its class and the number of the reading.
struct Scripted<F> {
    script: F,
    readings: u64,
    /// The test and each control have their own, and count their readings from 0.
    deadline: Instant,
}

impl<F: Fn(Class, u64) -> (u64, u64)> Measurable for Scripted<F> {
    fn block_passes(&self) -> u64 {
        64
    }

    fn measure(&mut self, classes: &[Class], batch: u64, deadline: Instant) -> Result<Vec<Sample>> {
        if std::mem::replace(&mut self.deadline, deadline) != deadline {
            self.readings = 0;
        }
        let sample = |class: &Class| {
            let (count, nanoseconds) = (self.script)(*class, self.readings);
            self.readings += 1;
            Sample { count: count * batch, nanoseconds: nanoseconds * batch }
        };
        Ok(classes.iter().map(sample).collect())
    }
}

fn settings(meter: Meter) -> Settings {
    let config = Config { budget: 1000, batch: 10, order_seed: Some(7), ..Config::default() };
    Settings { meter, config, calibrate: false, time_limit: Duration::from_secs(3600) }
}

fn outcome(settings: Settings, script: impl Fn(Class, u64) -> (u64, u64)) -> Outcome {
    let deadline = Instant::now() + settings.time_limit;
    let measurements =
        conduct(&mut Scripted { script, readings: 0, deadline }, &settings, deadline).unwrap();
    Outcome::new(measurements, &settings, Secret::Fixed, None, Provenance::default())
}

fn rejections(outcome: &Outcome) -> Vec<bool> {
    outcome.channels.iter().map(|channel| channel.report().rejected()).collect()
}

#[test]
fn readings_that_follow_the_coin_convict_the_harness() {
    let settings = settings(Meter::Wall);
    let test = ct_timing::PairTest::<u64>::new(&settings.config).unwrap();
    let coins: Vec<Class> = test.upcoming().flat_map(|order| order.classes()).collect();
    // The test and each control begin with the same coins.
    let outcome = outcome(settings, |_, reading| (0, 1000 + coins[reading as usize] as u64));
    assert_eq!(outcome.verdict, Verdict::Inconclusive);
    assert!(outcome.problem.unwrap().cause.contains("each class differs from itself"));
}

#[test]
fn a_clock_that_follows_the_data_rejects_a_split_run_at_its_budget() {
    let outcome = outcome(settings(Meter::Split), |class, _| (3000, 1000 + class as u64));
    assert_eq!(rejections(&outcome), [false, true, true]);
    assert_eq!((outcome.verdict, outcome.stopped_by), (Verdict::Reject, Stop::Budget));
    assert!(outcome.channels[0].controls.is_none() && outcome.channels[2].controls.is_some());
    assert!(outcome.to_string().contains("frequency"));
}

#[test]
fn a_counter_is_judged_without_the_clock() {
    let settings = settings(Meter::Counter(Counter::Instructions));
    assert_eq!(rejections(&outcome(settings, |class, _| (50, 1000 + class as u64))), [false]);
    assert_eq!(rejections(&outcome(settings, |class, _| (50 + class as u64, 1000))), [true]);
}

#[test]
fn figures_for_a_pass_are_divided_by_the_batch() {
    let mut settings = settings(Meter::Wall);
    settings.config.margin = Some(0.015);
    settings.config.budget = 100_000;
    let outcome = outcome(settings, |class, _| (0, 1010 - 10 * class as u64));
    let channel = &outcome.channels[0];
    assert_eq!(outcome.verdict, Verdict::Pass);
    assert_eq!(channel.class_medians_per_pass, Some([1010.0, 1000.0]));
    assert!(channel.effect_per_pass.contains(10.0) && channel.effect_per_pass.half_width() < 1.0);

    let points = outcome.history.points();
    assert!(points.len() < 40_000);
    assert_eq!((points[0].frame.pair, points.last().unwrap().frame.pair), (1, 100_000));
    assert!(svg(&outcome).unwrap().len() < 100_000);
}

#[test]
fn a_test_cut_too_short_to_reject_does_not_pass() {
    let mut settings = settings(Meter::Wall);
    settings.config.budget = settings.config.least_pairs() - 1;
    let outcome = outcome(settings, |class, _| (0, 1000 + 500 * class as u64));
    assert_eq!((outcome.verdict, rejections(&outcome)), (Verdict::Inconclusive, vec![false]));
}

#[test]
fn the_clock_caps_the_batch_of_a_counter_that_seldom_moves() {
    let settings = Settings { calibrate: true, ..settings(Meter::Counter(Counter::CacheMisses)) };
    let outcome = outcome(settings, |_, _| (1, 16_384));
    assert_eq!(outcome.channels[0].report().batch, 64);
}

/// A draw from `0..range` that depends on the number of the reading alone.
fn noise(reading: u64, range: u64) -> u64 {
    ct_timing::Rng::new(reading).next_u64() % range
}

/// A busy host: a pass takes about 1000 ns, and one reading in ten waits for milliseconds.
fn interrupted(reading: u64) -> u64 {
    1000 + noise(reading, 21) + if noise(!reading, 10) == 0 { 400_000 } else { 0 }
}

fn swamped(reading: u64) -> u64 {
    100 + noise(reading, 2000)
}

#[test]
fn a_null_among_outliers_passes_on_its_median_and_says_so() {
    let outcome = outcome(settings(Meter::Wall), |_, reading| (0, interrupted(reading)));
    assert_eq!((outcome.verdict, &outcome.problem), (Verdict::Pass, &None));
    let json = serde_json::to_value(&outcome).unwrap();
    let high = |field: &str| json["channels"][0][field]["high"].as_f64().unwrap();
    assert!(high("effect_per_pass") > 100_000.0 && high("median_effect_per_pass") < 10.0);
    assert_eq!(high("median_effect"), 10.0 * high("median_effect_per_pass"));
    let text = outcome.to_string();
    for phrase in ["a median difference above", "rests on the median", "lower --batch"] {
        assert!(text.contains(phrase), "{text}");
    }
}

#[test]
fn a_leak_among_outliers_is_rejected() {
    let leak = |class, reading| (0, interrupted(reading) + 10 * class as u64);
    assert_eq!(outcome(settings(Meter::Wall), leak).verdict, Verdict::Reject);
}

#[test]
fn readings_that_rule_out_nothing_are_inconclusive_until_the_cure_is_taken() {
    let mut settings = settings(Meter::Wall);
    let brief = outcome(settings, |_, reading| (0, swamped(reading)));
    assert_eq!((brief.verdict, rejections(&brief)), (Verdict::Inconclusive, vec![false]));
    assert!(!brief.to_string().contains("ruled out"));
    let Problem { cause, cure, .. } = brief.problem.unwrap();
    assert!(cause.starts_with("wall: the readings are too noisy: 1000 pairs"), "{cause}");
    assert!(cause.ends_with("(10.0% of the median)") && cure.starts_with("raise --budget"));

    settings.config.budget = 20_000;
    assert_eq!(outcome(settings, |_, reading| (0, swamped(reading))).verdict, Verdict::Pass);
}

#[test]
fn every_channel_of_a_split_run_must_rule_something_out() {
    let outcome = outcome(settings(Meter::Split), |_, reading| (3000, swamped(reading)));
    assert_eq!(outcome.verdict, Verdict::Inconclusive);
    assert!(outcome.problem.unwrap().cause.starts_with("period: the readings are too noisy"));
}

#[test]
fn a_shift_beyond_the_margin_does_not_pass_among_outliers() {
    let mut settings = settings(Meter::Wall);
    settings.config.margin = Some(0.01);
    let outcome = outcome(settings, |class, reading| (0, interrupted(reading) + 50 * class as u64));
    assert_eq!(outcome.verdict, Verdict::Inconclusive);
    assert!(outcome.problem.unwrap().cause.contains("the median difference suggests a leak"));
}

#[test]
fn a_counter_that_mostly_reads_zero_can_pass() {
    let mut settings = settings(Meter::Counter(Counter::CacheMisses));
    settings.config.batch = 1;
    let outcome = outcome(settings, |_, reading| (noise(reading, 5) / 4, 1000));
    assert_eq!((outcome.verdict, outcome.channels[0].report().median), (Verdict::Pass, 0));
}
