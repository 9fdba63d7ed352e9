//! Replaying a hot block without the steps whose results never change.
//!
//! A secret bit has no value, so in a cipher's rounds most words are the same each time: all secret.
//! A shortcut takes the words that were steady for a while as given, and runs only the steps that
//! touch memory or a changing word. Each word that it takes as given has a guard. If a guard fails,
//! the block goes on in full from there, so a shortcut never changes a result.

use super::replay::{Replay, Slots, shadow_of};
use super::steady::{Kind, Transfer, find_rows};
use crate::ir::{Effect, Op, Program, REGISTERS, SLOTS, Step};
use crate::word::Word;

pub(super) fn at(slot: u16) -> usize {
    usize::from(slot) % SLOTS
}

/// False for a word that an access may change, by showing the value of its base.
fn is_settled(word: &Word) -> bool {
    word.unknown == 0 || word.varies != 0
}

#[inline(always)]
pub(super) fn differ(one: &Word, other: &Word) -> bool {
    (one.value ^ other.value)
        | (one.unknown ^ other.unknown)
        | (one.varies ^ other.varies)
        | (one.secret ^ other.secret)
        != 0
}

/// Moves that follow one another, in the order of the fields.
#[derive(Default)]
pub(super) struct Leg {
    pub(super) settings: Vec<(u16, Word)>,
    pub(super) steps: Vec<Step>,
    /// What the last of those must give, and how many of the block's steps are done by then.
    pub(super) guard: Option<(Word, u32)>,
    pub(super) transfers: Vec<Transfer>,
}

pub(super) struct Shortcut {
    pub(super) registers: Vec<(u16, Word)>,
    pub(super) legs: Vec<Leg>,
    /// The result of each of the block's steps that may not have been written to its slot.
    given: Vec<Option<Word>>,
}

/// A slot, as far as the shortcut has been planned.
#[derive(Clone, Copy, Default)]
struct Content {
    /// What it stands for, if that is steady.
    meant: Option<Word>,
    /// What it really holds, if that is.
    held: Option<Word>,
}

impl Content {
    fn holding(word: Option<Word>) -> Self {
        Self { meant: word, held: word }
    }
}

impl Shortcut {
    /// Takes as given the words that are listed, for each register and for each step's result.
    pub(super) fn new(
        program: &Program,
        registers: impl Iterator<Item = Option<Word>>,
        results: impl Iterator<Item = Option<Word>>,
    ) -> Self {
        let mut plan = Self { registers: Vec::new(), legs: Vec::new(), given: Vec::new() };
        let mut contents = vec![Content::default(); SLOTS];
        // The slot after the registers always holds zero.
        contents[REGISTERS] = Content::holding(Some(Word::known(0)));
        for (slot, word) in (0..).zip(registers.map(|word| word.filter(is_settled))) {
            plan.registers.extend(word.map(|word| (slot, word)));
            contents[at(slot)] = Content::holding(word);
        }
        for ((done, step), expected) in (1..).zip(&program.steps).zip(results) {
            plan.add(*step, done, expected.filter(is_settled), &mut contents);
            plan.given.push(contents[at(step.result)].meant);
        }
        (0..REGISTERS as u16)
            .chain([program.next])
            .for_each(|slot| plan.write_out(slot, &mut contents));
        plan.legs.iter_mut().for_each(|leg| find_rows(&mut leg.transfers));
        plan
    }

    /// The last leg, or a new one if that `is_past` the move in hand.
    fn leg(&mut self, is_past: fn(&Leg) -> bool) -> &mut Leg {
        if self.legs.last().is_none_or(is_past) {
            self.legs.push(Leg::default());
        }
        let last = self.legs.len() - 1;
        &mut self.legs[last]
    }

    fn write_out(&mut self, slot: u16, contents: &mut [Content]) {
        let Content { meant, held } = &mut contents[at(slot)];
        if let Some(word) = meant.filter(|_| meant != held) {
            self.leg(|leg| !leg.steps.is_empty() || !leg.transfers.is_empty())
                .settings
                .push((slot, word));
            *held = *meant;
        }
    }

    fn add(&mut self, step: Step, done: u32, expected: Option<Word>, contents: &mut [Content]) {
        let Step { op, operands, result, .. } = step;
        let words = operands.map(|slot| contents[at(slot)].meant);
        let folded = match (op, words) {
            (Op::Effect(Effect::Check(_)), [Some(word), ..]) if word.varies == 0 => {
                Some(Word::known(0))
            }
            (Op::Effect(_), _) => None,
            (_, [Some(a), Some(b), Some(c)]) => Some(op.compute(&a, &b, &c)).filter(is_settled),
            _ => None,
        };
        if folded.is_some() {
            contents[at(result)].meant = folded;
            return;
        }
        let is_store = matches!(op, Op::Effect(Effect::Store { .. }));
        if let Some(transfer) = Transfer::of(step, done, if is_store { words[1] } else { expected })
        {
            self.write_out(transfer.base, contents);
            self.leg(|_| false).transfers.push(transfer);
            match transfer.kind {
                Kind::Load => contents[at(result)] = Content::default(),
                Kind::Expect => contents[at(result)].meant = expected,
                Kind::Put | Kind::Store => {}
            }
            return;
        }
        operands.into_iter().for_each(|slot| self.write_out(slot, contents));
        let leg = self.leg(|leg| leg.guard.is_some() || !leg.transfers.is_empty());
        leg.steps.push(step);
        leg.guard = expected.map(|word| (word, done));
        contents[at(result)] = Content::holding(expected);
    }

    /// Whether the registers that it takes as given are so.
    #[inline]
    pub(super) fn holds(&self, slots: &Slots) -> bool {
        !self.registers.iter().any(|(slot, word)| differ(&slots[at(*slot)], word))
    }

    /// `Err` if a guard failed, with how many of the block's steps were done by then.
    #[inline]
    pub(super) fn run(&self, replay: &mut Replay<'_>, slots: &mut Slots) -> Result<(), usize> {
        if !self.holds(slots) {
            return Err(0);
        }
        for Leg { settings, steps, guard, transfers } in &self.legs {
            settings.iter().for_each(|(slot, word)| slots[at(*slot)] = *word);
            if let Some(last) = steps.last() {
                replay.run(steps, slots);
                if let Some((expected, done)) = guard
                    && differ(&slots[at(last.result)], expected)
                {
                    return Err(*done as usize);
                }
            }
            let mut rest = &transfers[..];
            while !rest.is_empty() {
                rest = &rest[replay.transfer_usually(rest, slots)..];
                if let Some(unusual) = rest.split_off_first() {
                    transfer_with_care(unusual, replay, slots)?;
                }
            }
        }
        Ok(())
    }

    /// Writes the results that the steps which are `done` left out. The last is the guard's own.
    #[cold]
    pub(super) fn abandon(&self, done: &[Step], slots: &mut Slots) {
        let mut is_written = [false; SLOTS];
        for (index, step) in done.iter().enumerate().rev() {
            let slot = at(step.result);
            let is_last_writer = !std::mem::replace(&mut is_written[slot], true);
            if let Some(word) =
                self.given[index].filter(|_| is_last_writer && index + 1 < done.len())
            {
                slots[slot] = word;
            }
        }
    }
}

#[inline(never)]
fn transfer_with_care(
    transfer: &Transfer,
    replay: &mut Replay<'_>,
    slots: &mut Slots,
) -> Result<(), usize> {
    let Transfer { word, offset, done, base, slot, instruction, bytes, kind, .. } = *transfer;
    if let Kind::Put | Kind::Store = kind {
        let shadow = shadow_of(if kind == Kind::Put { word } else { slots[at(slot)] });
        replay.store(instruction, &mut slots[at(base)], offset, bytes, shadow);
        return Ok(());
    }
    let loaded = replay.load(instruction, &mut slots[at(base)], offset, bytes);
    let is_surprise = kind == Kind::Expect && loaded != word;
    if is_surprise || kind == Kind::Load {
        slots[at(slot)] = loaded;
    }
    if is_surprise { Err(done as usize) } else { Ok(()) }
}
