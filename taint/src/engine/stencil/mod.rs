//! Replaying a very hot block at one stroke, without reading its accesses one by one.
//!
//! Most runs of such a block make the same accesses, with the same taint, from a few pointers. A
//! *stencil* holds the words that the stream then has, the taint that memory must have before, and
//! the taint that it has after. A run that differs in any of that changes nothing, and is replayed
//! in the usual way.

mod areas;
mod cutting;
mod sheet;
#[cfg(test)]
mod tests;

use vestigia_trace::stream::{Records, Transfer};

use super::handling::Handling;
use super::memory::Memory;
use super::replay::Slots;
use super::shortcut::{Shortcut, at};
use areas::Area;
use sheet::{Cell, Sheet};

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
    /// Counts a run of the shortcut, and gives whether the next is worth a try.
    #[inline]
    pub(super) fn is_ready(&mut self) -> bool {
        self.left -= u32::from(self.stencil.is_none() && self.left > 1);
        self.stencil.is_some() || self.left == 1
    }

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
            && shortcut.holds(scene.slots)
            && stencil.stamp(scene)
        {
            self.left = MOST_CREDIT.min(self.left + 1);
            return Some(stencil.accesses);
        }
        if self.left == 1 {
            self.renew(shortcut, next, scene);
        } else if self.stencil.is_some() {
            self.left -= 1;
        }
        None
    }

    #[cold]
    fn renew(&mut self, shortcut: &Shortcut, next: u16, scene: &mut Scene<'_, '_>) {
        if self.stencil.take().is_none() && shortcut.holds(scene.slots) {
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

/// A pointer that changes. Its area must start so far from it. The area's first one `leads`: the
/// area goes where that says.
struct Base {
    cell: Cell,
    area: u16,
    distance: u64,
    leads: bool,
}

struct Stencil {
    sheet: Sheet,
    bases: Vec<Base>,
    /// What is written to slots once the run is known to fit.
    results: Vec<(u16, Cell)>,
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
        let fits = self.sheet.work_out(scene.slots, words)
            && self.move_areas(scene.address_mask).is_some()
            && self.matches(words)
            && self.lies_apart()
            && self.areas.iter().all(|area| area.is_as_expected(scene.memory));
        if fits {
            self.areas.iter().for_each(|area| area.write(scene.memory));
            scene.records.0 = later;
            for (slot, cell) in &self.results {
                scene.slots[at(*slot)] = *self.sheet.get(*cell);
            }
        }
        fits
    }

    #[inline(always)]
    fn move_areas(&mut self, address_mask: u64) -> Option<()> {
        for &Base { cell, area, distance, leads } in &self.bases {
            let start = self.sheet.get(cell).value.wrapping_add(distance) & address_mask;
            let area = &mut self.areas[usize::from(area)];
            if start != area.start {
                let limit = address_mask & Transfer::ADDRESS_MASK;
                (leads && start <= limit.checked_sub(area.length)?).then_some(())?;
                area.move_to(start, &mut self.expected);
                self.has_moved = true;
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
