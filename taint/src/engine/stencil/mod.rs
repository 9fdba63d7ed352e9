//! Replaying a very hot block at one stroke, without reading its accesses one by one.
//!
//! Most runs of such a block make the same accesses, with the same taint, from a few pointers. A
//! *stencil* holds the words that the stream then has, the taint that memory must have before, and
//! the taint that it has after. A run that differs in any of that changes nothing, and is replayed
//! in the usual way.

mod areas;
mod cutting;
#[cfg(test)]
mod tests;

use vestigia_trace::stream::{Records, Transfer};

use super::handling::Handling;
use super::memory::{Memory, Shadow};
use super::replay::Slots;
use super::shortcut::{Shortcut, at, differ};
use crate::ir::Step;
use crate::word::Word;
use areas::Area;

/// To cut a stencil costs about as much as so many runs of the shortcut.
const FIRST_WAIT: u32 = 64;
/// A run that fits earns one, and one that does not costs one.
const MOST_CREDIT: u32 = 32;

/// All that a run touches.
pub(super) struct Scene<'a, 'r> {
    pub(super) records: &'a mut Records<'r>,
    pub(super) slots: &'a mut Slots,
    pub(super) memory: &'a mut Memory,
    pub(super) address_mask: u64,
}

/// A shortcut's stencil, for as long as that fits most runs.
pub(super) struct Trial {
    stencil: Option<Box<Stencil>>,
    /// Runs until a stencil is cut, or else until it is dropped.
    left: u32,
    /// It grows, so that a block that fits no stencil costs little.
    wait: u32,
}

impl Default for Trial {
    fn default() -> Self {
        Self { stencil: None, left: FIRST_WAIT, wait: FIRST_WAIT }
    }
}

impl Trial {
    /// Gives how many accesses the run made, if it fits. `next` is the slot of the next address.
    #[inline]
    pub(super) fn stamp(
        &mut self,
        shortcut: &Shortcut,
        next: u16,
        handling: Option<&Handling>,
        scene: &mut Scene<'_, '_>,
    ) -> Option<usize> {
        if let Some(stencil) = &mut self.stencil
            && !handling.is_some_and(|it| it.is_due_with(stencil.loads_a_secret, scene.slots))
            && holds(&shortcut.registers, scene.slots)
            && stencil.stamp(scene)
        {
            self.left = MOST_CREDIT.min(self.left + 1);
            return Some(stencil.accesses);
        }
        self.left -= 1;
        if self.left == 0 {
            self.renew(shortcut, next, scene);
        }
        None
    }

    #[cold]
    fn renew(&mut self, shortcut: &Shortcut, next: u16, scene: &mut Scene<'_, '_>) {
        if self.stencil.take().is_none() && holds(&shortcut.registers, scene.slots) {
            self.stencil = cutting::cut(shortcut, next, scene).map(Box::new);
        }
        if self.stencil.is_some() {
            self.left = MOST_CREDIT / 2;
        } else {
            self.wait = self.wait.saturating_mul(2);
            self.left = self.wait;
        }
    }
}

#[inline]
fn holds(registers: &[(u16, Word)], slots: &Slots) -> bool {
    !registers.iter().fold(false, |any, (slot, word)| any | differ(&slots[at(*slot)], word))
}

/// What is left of the shortcut: the work on pointers and counters, and the guards.
#[derive(Clone, Copy)]
enum Move {
    Set(u16, Word),
    Compute(Step),
    /// Takes the value of a load from this position of the stream.
    Load {
        slot: u16,
        position: u32,
        shadow: Shadow,
    },
    Equals(u16, Word),
    /// Demands that these bits of the slot have this taint.
    Tainted {
        slot: u16,
        mask: u64,
        shadow: Shadow,
    },
    /// Demands that the slot is known, and that an area starts so far from it. The area's first
    /// such move `leads`: the area goes where it says.
    Base {
        slot: u16,
        area: u16,
        distance: u64,
        leads: bool,
    },
}

struct Stencil {
    moves: Vec<Move>,
    /// The registers that those write, with room for what they held before.
    saved: Vec<(u16, Word)>,
    /// What is written to slots once the run is known to fit.
    results: Vec<(u16, Word)>,
    /// The words of the run in the stream, of which only the `minded` bits must be the same.
    expected: Vec<u64>,
    minded: Vec<u64>,
    areas: Vec<Area>,
    /// The pairs of areas that must not overlap, since one is written.
    rivals: Vec<[usize; 2]>,
    /// Whether an area has moved since those were last seen to be apart.
    has_moved: bool,
    accesses: usize,
    loads_a_secret: bool,
}

impl Move {
    /// `None` if a guard fails. A base is left to the caller.
    #[inline(always)]
    fn make(&self, words: &[u64], slots: &mut Slots) -> Option<()> {
        match self {
            Self::Set(slot, word) => slots[at(*slot)] = *word,
            Self::Compute(step @ Step { op, operands: [a, b, c], result, .. }) => {
                let (a, b, c) = (&slots[at(*a)], &slots[at(*b)], &slots[at(*c)]);
                match op.on_known(a.value, b.value, c.value) {
                    Some(value) if a.unknown | b.unknown | c.unknown == 0 => {
                        slots[at(*result)] = Word::known(value)
                    }
                    _ => compute(step, slots),
                }
            }
            &Self::Load { slot, position, shadow: Shadow { varies, secret } } => {
                let value = words.get(position as usize)? & !varies;
                slots[at(slot)] = Word { value, unknown: varies, varies, secret };
            }
            Self::Equals(slot, word) => (!differ(&slots[at(*slot)], word)).then_some(())?,
            Self::Tainted { slot, mask, shadow } => {
                let Word { varies, secret, .. } = slots[at(*slot)];
                (((varies ^ shadow.varies) | (secret ^ shadow.secret)) & mask == 0).then_some(())?
            }
            Self::Base { slot, .. } => (slots[at(*slot)].unknown == 0).then_some(())?,
        }
        Some(())
    }
}

#[inline(never)]
fn compute(step: &Step, slots: &mut Slots) {
    let [a, b, c] = step.operands.map(|slot| &slots[at(slot)]);
    slots[at(step.result)] = step.op.compute(a, b, c);
}

impl Stencil {
    /// Gives whether the run fitted.
    #[inline(never)]
    fn stamp(&mut self, scene: &mut Scene<'_, '_>) -> bool {
        // With a record of another kind, the block may have more accesses, or not have ended.
        if !scene.records.has_block_at(self.expected.len()) {
            return false;
        }
        let (words, later) = scene.records.0.split_at(self.expected.len());
        Records(later).fetch(words.len());
        self.saved.iter_mut().for_each(|(slot, word)| *word = scene.slots[at(*slot)]);
        let fits = self.make_moves(words, scene).is_some()
            && self.matches(words)
            && self.lies_apart()
            && self.areas.iter().all(|area| area.is_as_expected(scene.memory));
        if fits {
            self.areas.iter().for_each(|area| area.write(scene.memory));
            scene.records.0 = later;
        }
        let written = if fits { &self.results } else { &self.saved };
        written.iter().for_each(|(slot, word)| scene.slots[at(*slot)] = *word);
        fits
    }

    #[inline(always)]
    fn make_moves(&mut self, words: &[u64], scene: &mut Scene<'_, '_>) -> Option<()> {
        for next in &self.moves {
            next.make(words, scene.slots)?;
            if let Move::Base { slot, area, distance, leads } = *next {
                let start = scene.slots[at(slot)].value.wrapping_add(distance) & scene.address_mask;
                let area = &mut self.areas[usize::from(area)];
                if start != area.start {
                    let limit = scene.address_mask & Transfer::ADDRESS_MASK;
                    (leads && start <= limit.checked_sub(area.length)?).then_some(())?;
                    area.move_to(start, &mut self.expected);
                    self.has_moved = true;
                }
            }
        }
        Some(())
    }

    #[inline(always)]
    fn matches(&self, words: &[u64]) -> bool {
        let all = words.iter().zip(&self.expected).zip(&self.minded);
        all.fold(0, |differs, ((word, expected), minded)| differs | (word ^ expected) & minded) == 0
    }

    #[inline(always)]
    fn lies_apart(&mut self) -> bool {
        let overlap = |[one, other]: &[usize; 2]| self.areas[*one].overlaps(&self.areas[*other]);
        self.has_moved = self.has_moved && self.rivals.iter().any(overlap);
        !self.has_moved
    }
}
