//! Batch calibration and the baseline.

mod common;

use std::cell::Cell;

use common::*;
use ct_timing::{
    Config, Meter, Noise, baseline, calibrate_batch, calibrate_batch_from, calibrate_batch_report,
    from_fns,
};

/// Charges a fixed cost for each call.
struct PerCall(u64);

impl Meter for PerCall {
    fn measure(&mut self, batch: u64, mut action: impl FnMut()) -> u64 {
        (0..batch).for_each(|_| action());
        batch * self.0
    }
}

#[test]
fn probes_grow_fourfold_on_one_input_until_a_reading_is_large() {
    let [calls, samples, prepares] = [(); 3].map(|()| Cell::new(0));
    let bump = |count: &Cell<u64>| count.set(count.get() + 1);
    let mut hypothesis = from_fns(|_| bump(&calls), || bump(&samples), || panic!("class B"))
        .with_prepare(|| bump(&prepares));
    let calibration = calibrate_batch_report(&mut PerCall(3000), &mut hypothesis);

    let probes: Vec<_> = calibration.probes.iter().map(|p| (p.batch, p.median)).collect();
    assert_eq!(probes, [(1, 3000), (4, 12_000), (16, 48_000), (64, 192_000)]);
    assert_eq!((calibration.batch, calibration.cap_hit), (22, false));
    assert_eq!(calibration.noise, Some(Noise { median: 66_000, iqr: 0 }));
    assert_eq!([calls.get(), samples.get(), prepares.get()], [5 * 85 + 15 * 22, 1, 1]);
}

#[test]
fn a_slow_target_needs_no_batch() {
    assert_eq!(calibrate_batch(&mut PerCall(u64::MAX), &mut classes()), 1);
}

#[test]
fn a_meter_that_reads_zero_hits_the_cap() {
    let calibration = calibrate_batch_report(&mut PerCall(0), &mut classes());
    assert_eq!((calibration.batch, calibration.cap_hit, calibration.noise), (1, true, None));
    assert_eq!(calibration.probes.last().unwrap().batch, 262_144);
}

#[test]
fn a_failed_reading_ends_calibration() {
    let read = |batch| if batch < 16 { Ok(batch) } else { Err("gone") };
    assert_eq!(calibrate_batch_from(read), Err("gone"));
}

#[test]
fn the_baseline_takes_fifteen_fresh_inputs() {
    let (prepares, cost) = (Cell::new(0), Cell::new(0));
    let mut hypothesis = from_fns(|&input| cost.set(input), || prepares.get(), || 0)
        .with_prepare(|| prepares.set(prepares.get() + 1));
    let noise = baseline(&mut Scripted(|_| cost.get()), &Config::default(), &mut hypothesis);
    assert_eq!(noise, Ok(Noise { median: 8, iqr: 12 - 4 }));
    assert_eq!(prepares.get(), 15);
}

#[test]
fn no_readings_have_no_noise() {
    assert_eq!(Noise::of(&[]), None);
}
