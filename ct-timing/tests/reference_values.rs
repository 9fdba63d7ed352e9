//! Known answers, which pin down the arithmetic.

mod common;

use common::*;
use ct_timing::{Config, Report, Rng, Verdict};

/// Sign, three magnitudes, spread, and one for each cut point.
fn component_count(report: &Report) -> usize {
    5 + report.cdf.len()
}

#[test]
fn generator_is_splitmix64() {
    let mut rng = Rng::new(0);
    let outputs = [(); 3].map(|()| rng.next_u64());
    assert_eq!(outputs, [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]);
}

#[test]
fn bytes_are_little_endian_and_a_partial_output_is_discarded() {
    let mut rng = Rng::new(0);
    assert_eq!(rng.bytes(10), [0xAF, 0xCD, 0x1D, 0x7B, 0x39, 0xA8, 0x20, 0xE2, 0xF4, 0x65]);
    assert_eq!(rng.next_u64(), 0x06C45D188009454F);
}

#[test]
fn equal_readings_pass_at_the_budget() {
    let report = run_script(&Config::default(), constant(1000, 1000));
    assert_eq!((report.verdict, report.pairs), (Verdict::Pass, 100_000));
    assert_eq!((report.bound, component_count(&report)), (1.0, 6));
    assert_eq!((report.peak_log_e, report.p_value), (0.0, 1.0));
    assert_near(report.effect.low, -0.005803, 5e-7);
    assert_near(report.effect.high, 0.005803, 5e-7);
}

#[test]
fn a_difference_of_one_is_rejected_at_pair_38() {
    let report = run_script(&Config::default(), constant(1001, 1000));
    assert_eq!((report.verdict, report.pairs), (Verdict::Reject, 38));
    assert_eq!((report.bound, component_count(&report)), (2.0, 7));
    assert_near(report.peak_log_e, 14.1553, 5e-5);
    assert_near(report.effect.low, -29.545, 5e-4);
    assert_near(report.effect.high, 31.545, 5e-4);
    assert_eq!(report.p_value, (-report.peak_log_e).exp());
}

#[test]
fn swapping_the_classes_mirrors_the_effect() {
    let report = run_script(&Config::default(), constant(1000, 1001));
    assert_eq!((report.verdict, report.pairs), (Verdict::Reject, 38));
    assert_near(report.effect.low, -31.545, 5e-4);
    assert_near(report.effect.high, 29.545, 5e-4);
}

#[test]
fn twice_the_margin_is_rejected_at_pair_160() {
    let config = Config { margin: Some(0.005), ..Config::default() };
    let report = run_script(&config, constant(1010, 1000));
    assert_eq!((report.verdict, report.pairs), (Verdict::Reject, 160));
    assert_eq!(report.bound, 20.0);
    assert_near(report.peak_log_e, 13.8825, 5e-5);
    assert_near(report.margin.unwrap(), 5.05, 1e-9);
}

#[test]
fn a_difference_within_the_margin_passes_and_is_still_estimated() {
    let config = Config { margin: Some(0.015), budget: 2000, ..Config::default() };
    let report = run_script(&config, constant(1010, 1000));
    assert_eq!((report.verdict, report.pairs), (Verdict::Pass, 2000));
    assert_near(report.effect.low, 4.196, 5e-4);
    assert_near(report.effect.high, 15.804, 5e-4);
    assert!(report.peaks.sign > report.log_threshold());
}

#[test]
fn median_pairs_to_reject_under_gaussian_noise() {
    const RUNS: u64 = 101;
    let cases = [
        (Leak::Shift(0.05), 28_500.0),
        (Leak::Shift(0.1), 7100.0),
        (Leak::Shift(1.0), 115.0),
        (Leak::Spread(1.1), 5700.0),
        (Leak::Outliers(0.01, 10.0), 5800.0),
    ];
    for (leak, expected) in cases {
        let mut pairs: Vec<u64> =
            (0..RUNS).map(|seed| run_script(&seeded(seed), gaussian(seed, leak)).pairs).collect();
        pairs.sort_unstable();
        let median = pairs[pairs.len() / 2];
        println!("{leak:?}: median {median} pairs");
        // The median of this many runs is itself off by about 5%.
        assert_near(median as f64, expected, 0.15 * expected);
    }
}
