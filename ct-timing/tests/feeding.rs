//! `PairTest`, and its agreement with the driver that is built on it.

mod common;

use common::*;
use ct_timing::{Class, Config, Error, PairTest, Phase, Rng, run_with};

#[test]
fn orders_are_the_low_bits_of_two_generators() {
    let mut seeds = Rng::new(9);
    let mut expected = Vec::new();
    for count in [30, 70] {
        let mut rng = Rng::new(seeds.next_u64());
        let orders = [[Class::A, Class::B], [Class::B, Class::A]];
        expected.extend((0..count).map(|_| orders[(rng.next_u64() & 1) as usize]));
    }
    let test = PairTest::<u64>::new(&Config { warmup: 30, budget: 70, ..seeded(9) }).unwrap();
    assert_eq!(test.upcoming().map(|order| order.classes()).collect::<Vec<_>>(), expected);
}

#[test]
fn blocks_of_any_size_give_the_report_and_frames_of_a_run() {
    let script = || gaussian(3, Leak::Shift(0.5));
    let mut run_frames = Vec::new();
    let observer = |frame| run_frames.push(frame);
    let report = run_with(&mut Scripted(script()), &seeded(3), &mut classes(), observer).unwrap();
    assert!(report.rejected());

    for block in [1, 7, 200, 4096] {
        let (mut read, mut frames) = (script(), Vec::new());
        let mut test = PairTest::new(&seeded(3)).unwrap();
        while !test.is_finished() {
            for order in test.upcoming().take(block) {
                let [first, second] = order.classes().map(&mut read);
                if test.push(first, second).unwrap() == Phase::Main {
                    frames.extend(test.frame());
                }
            }
        }
        assert_eq!(test.report().unwrap(), report);
        assert_eq!(frames, run_frames);
    }
}

#[test]
fn frames_count_from_one_and_end_at_the_report() {
    let mut frames = Vec::new();
    // Outliers begin after warmup, which would otherwise widen the bound to fit them.
    let mut calm = gaussian(5, Leak::Shift(0.0));
    let mut wild = gaussian(6, Leak::Outliers(0.05, 30.0));
    let mut taken = 0;
    let mut meter = Scripted(|class| {
        taken += 1;
        if taken <= 400 { calm(class) } else { wild(class) }
    });
    let report = run_with(&mut meter, &seeded(5), &mut classes(), |f| frames.push(f)).unwrap();

    assert!(frames.iter().map(|frame| frame.pair).eq(1..=report.pairs));
    let last = frames.last().unwrap();
    assert_eq!((last.peak_log_e, last.effect), (report.peak_log_e, report.effect));
    let clipped: Vec<_> = frames.iter().filter(|frame| frame.clipped).collect();
    assert!(report.clipped.tight > 0);
    assert_eq!(clipped.len() as u64, report.clipped.tight);
    assert!(clipped.iter().all(|frame| frame.difference.abs() > report.bound));
}

#[test]
fn a_drawn_seed_is_fresh_and_replays_the_run() {
    let by_position = || {
        let mut dice = Dice::new(1);
        move |_| (1000.0 * dice.uniform()) as u64
    };
    let config = Config { budget: 100, ..Config::default() };
    let [first, second] = [(); 2].map(|()| run_script(&config, by_position()));
    assert_ne!(first.order_seed, second.order_seed);
    let replay = Config { order_seed: Some(first.order_seed), ..config };
    assert_eq!(run_script(&replay, by_position()), first);
}

#[test]
fn phases_follow_in_order_and_warmup_has_no_report() {
    let mut test = PairTest::<u64>::new(&Config { warmup: 2, ..with_budget(1) }).unwrap();
    assert_eq!(test.push(5, 5), Ok(Phase::Warmup));
    assert_eq!(test.report(), Err(Error::WarmupIncomplete { done: 1, needed: 2 }));
    assert_eq!(test.push(5, 5), Ok(Phase::Warmup));
    assert_eq!((test.remaining(), test.frame()), (1, None));
    assert_eq!(test.push(5, 5), Ok(Phase::Main));
    assert_eq!(test.push(5, 9), Ok(Phase::Finished));
    assert_eq!(test.report().unwrap().pairs, 1);
}

#[test]
fn a_failed_warmup_stays_failed() {
    let mut test = PairTest::<u64>::new(&Config { warmup: 1, ..seeded(1) }).unwrap();
    assert_eq!(test.push(0, 0), Err(Error::WarmupZeroDuration));
    assert_eq!(test.upcoming().count(), 0);
    assert_eq!(test.push(5, 5), Err(Error::WarmupZeroDuration));
    assert_eq!(test.report(), Err(Error::WarmupZeroDuration));
}

#[test]
fn cut_points_and_bound_are_quantiles_of_warmup() {
    let mut test = PairTest::<u64>::new(&Config { warmup: 500, ..seeded(1) }).unwrap();
    for low in 0..500 {
        test.push(low, 999 - low).unwrap();
    }
    let report = test.report().unwrap();
    let cuts: Vec<u64> = report.cdf.iter().map(|cut| cut.cut).collect();
    assert_eq!(cuts, [5, 20, 100, 250, 500, 750, 900, 980, 995]);
    assert_eq!((report.median, report.bound), (500, 2.0 * 991.0));
}
