//! Which instructions of a block handle a secret.
//!
//! A function that only saves its caller's registers, or overwrites a part of one, has had no
//! business with the secret in them.

use std::collections::BTreeSet;

use super::accesses::Access;
use super::memory::{Memory, Shadow};
use super::replay::{Replay, Slots, shadow_of};
use super::shortcut::at;
use crate::ir::{Effect, Op, REGISTERS, Step};
use crate::word::{Taint, Word};

/// A block is looked at in so many runs that meet a secret. One that handles it counts as several.
const LOOKS: u8 = 48;
const COST_OF_HANDLING: u8 = 12;

pub(super) struct Handling {
    /// For each step, whether a secret there is handled.
    counts: Vec<bool>,
    /// The registers that it reads.
    inputs: Vec<u16>,
    /// The registers that it writes, unless it has an effect that may bring a secret from elsewhere.
    outputs: Option<Vec<u16>>,
    looks_left: u8,
    /// Distinct.
    handlers: Vec<u16>,
}

impl Handling {
    pub(super) fn new(steps: &[Step], stack_slot: Option<u16>) -> Self {
        let mut stack_slots = Vec::from_iter(stack_slot);
        let mut counts = Vec::with_capacity(steps.len());
        for step in steps {
            let is_on_stack = stack_slots.contains(&step.operands[0]);
            counts.push(match step.op {
                Op::Field { rotation: 0, .. } | Op::Merge { rotations: [0, 0], .. } => false,
                Op::Effect(Effect::Check(_)) => true,
                Op::Effect(Effect::TellStack | Effect::TellStore) => false,
                _ => !is_on_stack,
            });
            stack_slots.retain(|slot| *slot != step.result);
            let is_pure = !matches!(step.op, Op::Effect(_));
            stack_slots.extend((is_on_stack && is_pure).then_some(step.result));
        }
        let inputs = registers(steps.iter().flat_map(|step| step.operands));
        let is_plain = |step: &Step| match step.op {
            Op::Effect(Effect::Load { .. } | Effect::Store { .. } | Effect::Check(_)) => true,
            op => !matches!(op, Op::Effect(_)),
        };
        let outputs =
            steps.iter().all(is_plain).then(|| registers(steps.iter().map(|it| it.result)));
        let looks_left = if counts.contains(&true) { LOOKS } else { 0 };
        Self { counts, inputs, outputs, looks_left, handlers: Vec::new() }
    }

    pub(super) fn instructions(&self) -> impl Iterator<Item = u16> {
        self.handlers.iter().copied()
    }

    /// Whether the step at this position handles the secret that it meets.
    pub(super) fn counts(&self, position: usize) -> bool {
        self.counts[position]
    }

    /// Whether the coming run should be looked at.
    #[inline]
    pub(super) fn is_due(&self, loads: &[Access], memory: &mut Memory, slots: &Slots) -> bool {
        self.looks_left > 0 && self.reads(Taint::Secret, loads, memory, slots)
    }

    /// The same, for a run whose loads are known to bring a secret, or none.
    #[inline]
    pub(super) fn is_due_with(&self, loads_a_secret: bool, slots: &Slots) -> bool {
        let is_secret = |slot: &u16| slots[at(*slot)].secret != 0;
        self.looks_left > 0 && (loads_a_secret || self.inputs.iter().any(is_secret))
    }

    /// The registers that the coming run writes, if it can meet no taint as strong as this.
    pub(super) fn outputs_without(
        &self,
        taint: Taint,
        loads: &[Access],
        memory: &mut Memory,
        slots: &Slots,
    ) -> Option<&[u16]> {
        self.outputs.as_deref().filter(|_| !self.reads(taint, loads, memory, slots))
    }

    #[inline(always)]
    fn reads(&self, least: Taint, loads: &[Access], memory: &mut Memory, slots: &Slots) -> bool {
        let counts =
            |Shadow { varies, secret }| secret != 0 || least < Taint::Secret && varies != 0;
        self.inputs.iter().any(|slot| counts(shadow_of(slots[at(*slot)])))
            || loads.iter().any(|load| counts(memory.read(load.address, load.bytes)))
    }

    #[inline(never)]
    pub(super) fn run(&mut self, steps: &[Step], replay: &mut Replay<'_>, slots: &mut Slots) {
        let mut cost = 1;
        for (step, counts) in steps.iter().zip(&self.counts) {
            let operands = step.operands.map(|slot| slots[at(slot)]);
            replay.run(std::slice::from_ref(step), slots);
            if *counts && meets_a_secret(step.op, operands, slots[at(step.result)]) {
                cost = COST_OF_HANDLING;
                if !self.handlers.contains(&step.instruction) {
                    self.handlers.push(step.instruction);
                }
            }
        }
        self.looks_left = self.looks_left.saturating_sub(cost);
    }
}

fn registers(slots: impl Iterator<Item = u16>) -> Vec<u16> {
    BTreeSet::from_iter(slots.filter(|slot| usize::from(*slot) < REGISTERS)).into_iter().collect()
}

fn meets_a_secret(op: Op, [a, b, _]: [Word; 3], result: Word) -> bool {
    match op {
        Op::Select => a.secret & 1 != 0,
        Op::Effect(_) => a.secret | b.secret | result.secret != 0,
        _ => result.secret != 0,
    }
}
