//! Seeded simulations of the error bounds. `--nocapture` prints the rates.

mod common;

use common::*;
use ct_timing::{Class, Config, run_with};

const ALPHA: f64 = 0.05;
const RUNS: u64 = 500;

fn loose(seed: u64) -> Config {
    Config { alpha: ALPHA, budget: 2000, ..seeded(seed) }
}

/// Returns the rate, having checked it against alpha plus three standard errors.
fn assert_rare(name: &str, mut errs: impl FnMut(u64) -> bool) -> f64 {
    let rate = (0..RUNS).filter(|&seed| errs(seed)).count() as f64 / RUNS as f64;
    println!("{name}: {rate}");
    let allowed = ALPHA + 3.0 * (ALPHA * (1.0 - ALPHA) / RUNS as f64).sqrt();
    assert!(rate <= allowed, "{name}: a rate of {rate} exceeds {allowed}");
    rate
}

/// `noise` gets the reading's number and the previous noise, but never the class.
fn assert_null_holds(name: &str, noise: impl Fn(&mut Dice, u64, f64) -> f64) {
    let rate = assert_rare(name, |seed| {
        let (mut dice, mut number, mut last) = (Dice::new(seed), 0, 0.0);
        let script = |_: Class| {
            last = noise(&mut dice, number, last);
            number += 1;
            (MEAN + SIGMA * last) as u64
        };
        run_script(&loose(seed), script).rejected()
    });
    assert!(rate > 0.0, "{name}: a test that never rejects shows nothing");
}

#[test]
fn gaussian_noise_rarely_alarms() {
    assert_null_holds("gaussian", |dice, _, _| dice.normal());
}

#[test]
fn drift_rarely_alarms() {
    assert_null_holds("drift", |dice, number, _| dice.normal() + number as f64 / 200.0);
}

#[test]
fn autocorrelation_rarely_alarms() {
    assert_null_holds("autocorrelation", |dice, _, last| 0.95 * last + dice.normal());
}

#[test]
fn heavy_tails_rarely_alarm() {
    assert_null_holds("heavy tails", |dice, _, _| dice.uniform().recip());
}

#[test]
fn ties_rarely_alarm() {
    assert_null_holds("ties", |dice, _, _| (0.4 * dice.normal()).round());
}

#[test]
fn a_slower_first_position_rarely_alarms() {
    assert_null_holds("slower first position", |dice, number, _| {
        dice.normal() + if number % 2 == 0 { 3.0 } else { 0.0 }
    });
}

#[test]
fn the_interval_covers_the_mean_at_every_pair() {
    for shift in [0.0, 0.3] {
        assert_rare(&format!("interval misses a shift of {shift}"), |seed| {
            // The margin keeps the run going, and has no part in the interval.
            let config = Config { margin: Some(0.02), ..loose(seed) };
            let mut meter = Scripted(gaussian(seed, Leak::Shift(shift)));
            let mut missed = false;
            let report = run_with(&mut meter, &config, &mut classes(), |frame| {
                missed |= !frame.effect.contains(shift * SIGMA);
            })
            .unwrap();
            assert!(report.effect.half_width() < 2.0 * SIGMA, "{report}");
            missed
        });
    }
}

/// Gaussian differences use little of the clipping range, which makes coverage easy. These
/// jump from one end of it to the other.
#[test]
fn the_interval_covers_the_clipped_mean_at_the_largest_variance() {
    assert_rare("interval misses at the largest variance", |seed| {
        let (mut dice, mut taken) = (Dice::new(seed), 0);
        let mut meter = Scripted(|class| {
            taken += 1;
            match class {
                Class::A if taken > 400 => {
                    if dice.uniform() <= 0.5 {
                        900
                    } else {
                        5000
                    }
                }
                _ => 1000,
            }
        });
        let mut missed = false;
        let report = run_with(&mut meter, &loose(seed), &mut classes(), |frame| {
            missed |= !frame.effect.contains(0.0);
        });
        let report = report.unwrap();
        assert_eq!(report.bound, 1.0);
        assert!(report.rejected() || report.effect.half_width() < 2.0, "{report}");
        missed
    });
}

fn rejects_with_margin_of_one_sigma(seed: u64, leak: Leak) -> bool {
    let config = Config { margin: Some(SIGMA / MEAN), ..loose(seed) };
    run_script(&config, gaussian(seed, leak)).rejected()
}

#[test]
fn a_shift_at_the_margin_rarely_alarms() {
    assert_rare("shift at the margin", |seed| {
        // The tolerance is 1% of the pooled median, which is just above the shift.
        rejects_with_margin_of_one_sigma(seed, Leak::Shift(1.0))
    });
}

#[test]
fn the_margin_separates_small_shifts_from_large_in_both_directions() {
    for seed in 0..20 {
        for sign in [1.0, -1.0] {
            assert!(!rejects_with_margin_of_one_sigma(seed, Leak::Shift(0.5 * sign)));
            assert!(rejects_with_margin_of_one_sigma(seed, Leak::Shift(1.5 * sign)));
        }
    }
}

#[test]
fn the_margin_ignores_a_leak_in_variance_alone() {
    assert!(run_script(&loose(1), gaussian(1, Leak::Spread(2.0))).rejected());
    assert!(!rejects_with_margin_of_one_sigma(1, Leak::Spread(2.0)));
}
