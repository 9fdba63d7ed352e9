//! When a block gets a shortcut, and which of its words that takes as given.

use super::BlockId;
use super::replay::{Replay, Slots};
use super::shortcut::{Shortcut, at};
use super::stencil::Trial;
use crate::ir::{Effect, Op, Program, REGISTERS, SLOTS, Step};
use crate::word::Word;

/// A block is watched once it has run so often, if it has enough steps.
const WARM_UP_RUNS: u32 = 12;
const FEWEST_STEPS: usize = 12;
/// How many runs are watched, at first and at most. Longer watching takes fewer words as given.
const FIRST_WINDOW: u32 = 3;
const LONGEST_WINDOW: u32 = 96;
/// A failed guard costs this much of the credit, and a run without one earns one.
const MISS_COST: u32 = 6;
const MOST_CREDIT: u32 = 20 * MISS_COST;

/// A block with so many steps, once it has run so often, is paced anew for each of so many calls.
const FEWEST_STEPS_TO_SPLIT: usize = 96;
const RUNS_BEFORE_SPLIT: u32 = 1000;
const MOST_CALLS: usize = 24;

/// A block's paces. Each caller of a field multiplication passes it limbs of other widths, so
/// words that are steady for one caller are not steady for all.
#[derive(Default)]
pub(super) struct Paces {
    runs: u32,
    shared: Pace,
    by_call: Vec<(Option<BlockId>, Pace)>,
}

impl Paces {
    #[inline]
    pub(super) fn are_split(&self) -> bool {
        !self.by_call.is_empty()
    }

    /// The pace for a run of `program` whose thread last made a call in the block `call`.
    #[inline]
    pub(super) fn after(&mut self, call: Option<BlockId>, program: &Program) -> &mut Pace {
        if self.runs < RUNS_BEFORE_SPLIT {
            self.runs += u32::from(program.steps.len() >= FEWEST_STEPS_TO_SPLIT);
            return &mut self.shared;
        }
        let known = self.by_call.iter().position(|(of, _)| *of == call);
        let index = known.unwrap_or(self.by_call.len());
        if known.is_none() && index < MOST_CALLS {
            self.by_call.push((call, Pace::default()));
        }
        self.by_call.get_mut(index).map_or(&mut self.shared, |(_, pace)| pace)
    }
}

/// How a block is replayed.
pub(super) struct Pace {
    stage: Stage,
    window: u32,
    /// How many runs to wait before watching again. It grows, so that a block with no steady
    /// words is not watched for ever.
    rest: u32,
}

enum Stage {
    Waiting(u32),
    Watching(u32, Box<Watch>),
    Fast(u32, Box<Shortcut>, Trial),
}

impl Default for Pace {
    fn default() -> Self {
        Self { stage: Stage::Waiting(WARM_UP_RUNS), window: FIRST_WINDOW, rest: 1 }
    }
}

impl Pace {
    /// Gives whether the run took a shortcut to its end.
    #[inline]
    pub(super) fn run(
        &mut self,
        program: &Program,
        replay: &mut Replay<'_>,
        slots: &mut Slots,
    ) -> bool {
        match &mut self.stage {
            Stage::Fast(credit, shortcut, _) => match shortcut.run(replay, slots) {
                Ok(()) => {
                    *credit = MOST_CREDIT.min(*credit + 1);
                    return true;
                }
                Err(done) => {
                    shortcut.abandon(&program.steps[..done], slots);
                    replay.run(&program.steps[done..], slots);
                    *credit = credit.saturating_sub(MISS_COST);
                    if *credit == 0 {
                        self.start_again();
                    }
                }
            },
            Stage::Waiting(0) | Stage::Watching(..) => self.watch(program, replay, slots),
            Stage::Waiting(left) => {
                *left -= u32::from(program.steps.len() >= FEWEST_STEPS);
                replay.run(&program.steps, slots);
            }
        }
        false
    }

    /// Counts a run, and gives whether the next may fit a stencil.
    #[inline]
    pub(super) fn is_hot(&mut self) -> bool {
        if let Stage::Fast(_, _, trial) = &mut self.stage { trial.is_ready() } else { false }
    }

    /// Lets `stamp` try the run with the stencil of its shortcut, if it has one.
    #[inline]
    pub(super) fn with_trial<T>(
        &mut self,
        stamp: impl FnOnce(&Shortcut, &mut Trial) -> Option<T>,
    ) -> Option<T> {
        let Stage::Fast(credit, shortcut, trial) = &mut self.stage else { return None };
        stamp(shortcut, trial).inspect(|_| *credit = MOST_CREDIT.min(*credit + 1))
    }

    #[cold]
    fn start_again(&mut self) {
        self.stage = Stage::Waiting(self.rest);
        if self.window == LONGEST_WINDOW {
            self.rest = self.rest.saturating_mul(4);
        }
        self.window = LONGEST_WINDOW.min(2 * self.window);
    }

    #[inline(never)]
    fn watch(&mut self, program: &Program, replay: &mut Replay<'_>, slots: &mut Slots) {
        let (left, mut watch) = match std::mem::replace(&mut self.stage, Stage::Waiting(0)) {
            Stage::Watching(left, watch) => (left, watch),
            _ => (self.window, Box::default()),
        };
        watch.run(&program.steps, replay, slots);
        self.stage = match left {
            ..=1 => {
                Stage::Fast(MOST_CREDIT / 2, Box::new(watch.shortcut(program)), Trial::default())
            }
            _ => Stage::Watching(left - 1, watch),
        };
    }
}

/// The first word that was seen in one place, and whether all later ones were the same.
#[derive(Clone, Copy)]
struct Seen {
    word: Word,
    is_steady: bool,
}

#[derive(Default)]
struct Watch {
    registers: Vec<Seen>,
    results: Vec<Seen>,
}

fn see(all: &mut Vec<Seen>, index: usize, word: Word) {
    match all.get_mut(index) {
        Some(seen) => seen.is_steady &= seen.word == word,
        None => all.push(Seen { word, is_steady: true }),
    }
}

impl Watch {
    fn run(&mut self, steps: &[Step], replay: &mut Replay<'_>, slots: &mut Slots) {
        (0..REGISTERS).for_each(|index| see(&mut self.registers, index, slots[index]));
        for (index, step) in steps.iter().enumerate() {
            replay.run(std::slice::from_ref(step), slots);
            see(&mut self.results, index, slots[at(step.result)]);
        }
    }

    fn shortcut(&self, program: &Program) -> Shortcut {
        let (results, registers) = self.worth_guarding(&program.steps);
        let steady = |(seen, is_worth_it): (&Seen, bool)| {
            (seen.is_steady && is_worth_it).then_some(seen.word)
        };
        Shortcut::new(
            program,
            self.registers.iter().zip(registers).map(steady),
            self.results.iter().zip(results).map(steady),
        )
    }

    /// Which results, and which registers, are tainted or go into one that is. The rest are
    /// pointers and counters, which may seem steady for a while and are cheap to compute.
    fn worth_guarding(&self, steps: &[Step]) -> (Vec<bool>, Vec<bool>) {
        let (mut results, mut slots) = (vec![false; steps.len()], vec![false; SLOTS]);
        for (index, step) in steps.iter().enumerate().rev() {
            let is_needed = std::mem::take(&mut slots[at(step.result)]);
            results[index] = is_needed || self.results[index].word.varies != 0;
            match step.op {
                Op::Effect(Effect::Store { .. }) => {
                    let value = at(step.operands[1]);
                    slots[value] |= self.registers.get(value).is_some_and(|it| it.word.varies != 0);
                }
                Op::Effect(_) => {}
                _ => step.operands.iter().for_each(|slot| slots[at(*slot)] |= results[index]),
            }
        }
        (results, slots)
    }
}
