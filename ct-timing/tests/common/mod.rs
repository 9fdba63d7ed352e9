//! A meter whose readings follow a script, and seeded noise for the scripts.

// Each test binary uses its own part of this module.
#![allow(dead_code)]

use std::cell::Cell;
use std::f64::consts::TAU;

use ct_timing::{Class, Config, Error, Hypothesis, Meter, Report, Rng, from_fns, run};

thread_local! {
    static LAST_TIMED: Cell<Class> = const { Cell::new(Class::A) };
}

/// Its inputs are the classes themselves, and its target tells [`Scripted`] which one ran.
pub fn classes() -> impl Hypothesis {
    from_fns(|&class| LAST_TIMED.set(class), || Class::A, || Class::B)
}

/// Asks a closure for each reading, giving it the class that was timed.
pub struct Scripted<F>(pub F);

impl<R, F: FnMut(Class) -> R> Meter<R> for Scripted<F> {
    fn measure(&mut self, batch: u64, mut action: impl FnMut()) -> R {
        (0..batch).for_each(|_| action());
        (self.0)(LAST_TIMED.get())
    }
}

pub fn try_script(config: &Config, script: impl FnMut(Class) -> u64) -> Result<Report, Error> {
    run(&mut Scripted(script), config, &mut classes())
}

pub fn run_script(config: &Config, script: impl FnMut(Class) -> u64) -> Report {
    try_script(config, script).unwrap()
}

pub fn constant(a: u64, b: u64) -> impl FnMut(Class) -> u64 {
    move |class| [a, b][class.index()]
}

pub fn seeded(order_seed: u64) -> Config {
    Config { order_seed: Some(order_seed), ..Config::default() }
}

pub fn with_budget(budget: u64) -> Config {
    Config { budget, ..seeded(1) }
}

#[track_caller]
pub fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    assert!(
        (actual - expected).abs() <= tolerance,
        "{actual} is not within {tolerance} of {expected}"
    );
}

pub struct Dice(Rng);

impl Dice {
    /// The stream is unrelated to that of the same number used as an order seed.
    pub fn new(seed: u64) -> Self {
        Self(Rng::new(Rng::new(!seed).next_u64()))
    }

    /// In (0, 1].
    pub fn uniform(&mut self) -> f64 {
        ((self.0.next_u64() >> 11) + 1) as f64 / (1u64 << 53) as f64
    }

    pub fn normal(&mut self) -> f64 {
        (-2.0 * self.uniform().ln()).sqrt() * (TAU * self.uniform()).cos()
    }
}

pub const MEAN: f64 = 100_000.0;
pub const SIGMA: f64 = 1000.0;

/// How class A departs from B's Gaussian readings.
#[derive(Clone, Copy, Debug)]
pub enum Leak {
    /// Slower by this many deviations.
    Shift(f64),
    /// A deviation this many times as large.
    Spread(f64),
    /// With this chance, slower by this many deviations.
    Outliers(f64, f64),
}

pub fn gaussian(seed: u64, leak: Leak) -> impl FnMut(Class) -> u64 {
    let mut dice = Dice::new(seed);
    move |class| {
        let noise = dice.normal();
        let deviations = match (class, leak) {
            (Class::A, Leak::Shift(shift)) => noise + shift,
            (Class::A, Leak::Spread(factor)) => noise * factor,
            (Class::A, Leak::Outliers(chance, size)) if dice.uniform() < chance => noise + size,
            _ => noise,
        };
        (MEAN + SIGMA * deviations).round() as u64
    }
}
