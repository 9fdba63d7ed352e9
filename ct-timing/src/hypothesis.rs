//! What to time, and on which two classes of input.

use std::hint::black_box;

use crate::Class;

/// A target, and two classes of input on which it should take equally long.
///
/// The test cannot tell a leak from a difference between the samplers. Have both run the same
/// code and allocate the same way; a `static` input in one class does neither.
/// [`fix_vs_random`](crate::fix_vs_random()) takes care of this.
pub trait Hypothesis {
    /// A finished input, with no lazy work left. It is dropped after the meter has stopped.
    type Input;
    /// The target's result. It is dropped while the meter runs.
    type Output;

    /// The code under test. Nothing else is timed.
    fn target(&mut self, input: &Self::Input) -> Self::Output;

    /// Runs at the start of each pair, ahead of both samplers.
    fn prepare(&mut self) {}

    /// Makes an input of class A.
    fn sample_a(&mut self) -> Self::Input;

    /// Makes an input of class B.
    fn sample_b(&mut self) -> Self::Input;

    /// Makes an input of `class`, through a table and not a conditional branch. Override it
    /// when one code path can serve both classes.
    fn sample(&mut self, class: Class) -> Self::Input {
        let samplers: [fn(&mut Self) -> Self::Input; 2] = [Self::sample_a, Self::sample_b];
        black_box(samplers)[class.index()](self)
    }
}

/// A [`Hypothesis`] made of closures, by [`from_fns`].
pub struct FnHypothesis<T, A, B, P = fn()> {
    target: T,
    sample_a: A,
    sample_b: B,
    prepare: P,
}

/// Builds a hypothesis from a target and two samplers.
///
/// ```
/// use ct_timing::{Hypothesis, from_fns};
///
/// let mut small_or_large = from_fns(|divisor: &u64| u64::MAX / divisor, || 3, || 1 << 63);
/// let input = small_or_large.sample_b();
/// assert_eq!(small_or_large.target(&input), 1);
/// ```
pub fn from_fns<I, O, T, A, B>(target: T, sample_a: A, sample_b: B) -> FnHypothesis<T, A, B>
where
    T: FnMut(&I) -> O,
    A: FnMut() -> I,
    B: FnMut() -> I,
{
    FnHypothesis { target, sample_a, sample_b, prepare: || {} }
}

impl<T, A, B> FnHypothesis<T, A, B> {
    /// Adds a step that runs at the start of each pair.
    pub fn with_prepare<P: FnMut()>(self, prepare: P) -> FnHypothesis<T, A, B, P> {
        FnHypothesis {
            target: self.target,
            sample_a: self.sample_a,
            sample_b: self.sample_b,
            prepare,
        }
    }
}

impl<I, O, T, A, B, P> Hypothesis for FnHypothesis<T, A, B, P>
where
    T: FnMut(&I) -> O,
    A: FnMut() -> I,
    B: FnMut() -> I,
    P: FnMut(),
{
    type Input = I;
    type Output = O;

    fn target(&mut self, input: &I) -> O {
        (self.target)(input)
    }

    fn prepare(&mut self) {
        (self.prepare)();
    }

    fn sample_a(&mut self) -> I {
        (self.sample_a)()
    }

    fn sample_b(&mut self) -> I {
        (self.sample_b)()
    }
}
