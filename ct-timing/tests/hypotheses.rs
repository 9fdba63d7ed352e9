//! The builders and the controls: who is called, in what order, with what.

mod common;

use std::cell::{Cell, RefCell};

use common::*;
use ct_timing::{
    AttributionVerdict, Config, Hypothesis, PairTest, attribute, fix_vs_random,
    fix_vs_random_with_context, from_fns, run, run_attributed, to_aa, to_bb,
};

fn counter() -> impl FnMut() -> u32 {
    let mut next = 0..;
    move || next.next().unwrap()
}

#[test]
fn a_pair_prepares_then_samples_and_measures_each_class() {
    struct Input<'a>(&'a RefCell<String>);
    impl Drop for Input<'_> {
        fn drop(&mut self) {
            self.0.borrow_mut().push('d');
        }
    }
    let log = RefCell::new(String::new());
    let note = |event| log.borrow_mut().push(event);
    let sample = |class| {
        note(class);
        Input(&log)
    };
    let mut hypothesis =
        from_fns(|_| note('t'), || sample('A'), || sample('B')).with_prepare(|| note('p'));
    let mut meter = Scripted(|_| {
        note('m');
        1
    });
    let config = Config { warmup: 3, batch: 2, ..with_budget(5) };
    assert_eq!(run(&mut meter, &config, &mut hypothesis).unwrap().pairs, 5);

    let orders = PairTest::<u64>::new(&config).unwrap().upcoming();
    let expected: String = orders
        .map(|order| order.classes())
        .map(|[first, second]| format!("p{first:?}ttmd{second:?}ttmd"))
        .collect();
    assert_eq!(*log.borrow(), expected);
}

#[test]
fn both_classes_draw_and_copy_but_keep_different_secrets() {
    let log = RefCell::new(Vec::new());
    let note = |event, value| {
        log.borrow_mut().push(event);
        value
    };
    let mut secrets = counter();
    let mut hypothesis = fix_vs_random(
        |_: &u32| {},
        || note("draw", secrets()),
        |&pinned| note("copy", pinned),
        |secret| note("complete", secret),
    );
    assert_eq!(log.take(), ["draw"]);
    assert_eq!(hypothesis.sample_a(), 0);
    assert_eq!(log.take(), ["draw", "copy", "complete"]);
    assert_eq!(hypothesis.sample_b(), 2);
    assert_eq!(log.take(), ["draw", "copy", "complete"]);
    assert_eq!(hypothesis.sample_a(), 0);
}

#[test]
fn a_context_is_shared_within_a_pair_and_fresh_between_pairs() {
    let build = |&context: &u32, secret| (context, secret);
    let mut hypothesis = fix_vs_random_with_context(|_| {}, counter(), |&s| s, counter(), build);
    for pair in 0..3 {
        hypothesis.prepare();
        assert_eq!(hypothesis.sample_a(), (pair, 0));
        assert_eq!(hypothesis.sample_b(), (pair, 2 * pair + 2));
    }
}

#[test]
fn controls_keep_prepare_and_target_and_use_one_sampler() {
    let prepared = Cell::new(false);
    let mut hypothesis =
        from_fns(char::to_ascii_uppercase, || 'a', || 'b').with_prepare(|| prepared.set(true));
    let mut aa = to_aa(&mut hypothesis);
    aa.prepare();
    assert!(prepared.get());
    assert_eq!([aa.sample_a(), aa.sample_b(), aa.target(&'x')], ['a', 'a', 'X']);
    let mut bb = to_bb(&mut hypothesis);
    assert_eq!([bb.sample_a(), bb.sample_b()], ['b', 'b']);
}

#[test]
fn attribution_names_the_class_whose_readings_follow_the_order() {
    let config = with_budget(300);
    for (faulty, expected) in [
        ([false, false], AttributionVerdict::ControlsPass),
        ([true, false], AttributionVerdict::SampleAAsymmetry),
        ([false, true], AttributionVerdict::SampleBAsymmetry),
        ([true, true], AttributionVerdict::PervasiveAsymmetry),
    ] {
        // Only a meter that knows the order bits can make a class differ from itself.
        let orders = || PairTest::<u64>::new(&config).unwrap().upcoming();
        let mut slots = [(); 2].map(|()| orders().flat_map(|order| order.classes()));
        let mut meter = Scripted(|class: ct_timing::Class| {
            let slot = slots[class.index()].next().unwrap();
            1000 + u64::from(faulty[class.index()]) * slot.index() as u64
        });
        let attribution = attribute(&mut meter, &config, &mut classes()).unwrap();
        assert_eq!(attribution.verdict, expected);
        assert_eq!([attribution.aa.rejected(), attribution.bb.rejected()], faulty);
    }
}

#[test]
fn controls_run_only_after_a_rejection() {
    let attributed =
        |a| run_attributed(&mut Scripted(constant(a, 1000)), &with_budget(99), &mut classes());
    let (report, attribution) = attributed(1000).unwrap();
    assert!(report.passed() && attribution.is_none());
    let (report, attribution) = attributed(1001).unwrap();
    assert!(report.rejected());
    assert_eq!(attribution.unwrap().verdict, AttributionVerdict::ControlsPass);
}
