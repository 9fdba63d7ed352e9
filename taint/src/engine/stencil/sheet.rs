//! What a stencil still has to work out in each run, in cells of its own that are written once.
//!
//! Most of that is on words that are wholly known: pointers, counters and public data. Those are
//! worked out first, as mere numbers. A run fits as a whole or not at all, so the guards come last.

use rustc_hash::FxHashMap;

use crate::engine::memory::Shadow;
use crate::engine::replay::Slots;
use crate::engine::shortcut::{at, differ};
use crate::ir::{COPY, Op, Step};
use crate::word::Word;

pub(super) type Cell = u16;

#[derive(Default)]
pub(super) struct Sheet {
    cells: Vec<Word>,
    /// The registers that must be known, and the others that are read.
    known_registers: Vec<(u16, Cell)>,
    registers: Vec<(u16, Cell)>,
    /// The positions in the stream of the values that are loaded. Their taint is the same each time.
    loads: Vec<(u32, Cell)>,
    known_steps: Vec<Step>,
    steps: Vec<Step>,
    /// What must be in these cells, and the taint that these bits of those must have.
    words: Vec<(Cell, Word)>,
    taints: Vec<(Cell, u64, Shadow)>,
}

impl Sheet {
    #[inline(always)]
    pub(super) fn get(&self, cell: Cell) -> &Word {
        &self.cells[usize::from(cell)]
    }

    /// Fills in the cells for the run whose part of the `stream` this is. False if a guard fails.
    #[inline(always)]
    pub(super) fn work_out(&mut self, slots: &Slots, stream: &[u64]) -> bool {
        let (cells, mut unknown) = (&mut self.cells[..], 0);
        for &(slot, cell) in &self.known_registers {
            cells[usize::from(cell)].value = slots[at(slot)].value;
            unknown |= slots[at(slot)].unknown;
        }
        for &(slot, cell) in &self.registers {
            cells[usize::from(cell)] = slots[at(slot)];
        }
        for &(position, cell) in &self.loads {
            let cell = &mut cells[usize::from(cell)];
            cell.value = stream[position as usize] & !cell.unknown;
        }
        for step in &self.known_steps {
            let [a, b, c] = step.operands.map(|cell| cells[usize::from(cell)].value);
            cells[usize::from(step.result)].value =
                step.op.on_known(a, b, c).unwrap_or_else(|| {
                    let result = rare_on_known(&step.op, a, b, c);
                    unknown |= result.1;
                    result.0
                });
        }
        if !self.steps.is_empty() {
            compute(&self.steps, cells);
        }
        let has_taint = |&(cell, mask, shadow): &(Cell, u64, Shadow)| {
            let Word { varies, secret, .. } = self.get(cell);
            ((varies ^ shadow.varies) | (secret ^ shadow.secret)) & mask == 0
        };
        unknown == 0
            && self.words.iter().all(|(cell, word)| !differ(self.get(*cell), word))
            && self.taints.iter().all(has_taint)
    }
}

/// The result's value, and its unknown bits.
#[inline(never)]
fn rare_on_known(op: &Op, a: u64, b: u64, c: u64) -> (u64, u64) {
    let word = op.compute(&Word::known(a), &Word::known(b), &Word::known(c));
    (word.value, word.unknown)
}

#[inline(never)]
fn compute(steps: &[Step], cells: &mut [Word]) {
    for step in steps {
        let [a, b, c] = step.operands.map(|cell| &cells[usize::from(cell)]);
        cells[usize::from(step.result)] = step.op.compute(a, b, c);
    }
}

/// What is sure of a cell in every run that fits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Nature {
    Fixed,
    Known,
    /// Only that these bits are secret.
    Changing(u64),
}

/// A sheet in the making. Its cells hold the words of one run. Each method gives `None` if a guard
/// fails in that run, or the cells run out.
#[derive(Default)]
pub(super) struct Draft {
    pub(super) sheet: Sheet,
    natures: Vec<Nature>,
    fixed: FxHashMap<Word, Cell>,
}

impl Draft {
    pub(super) fn nature(&self, cell: Cell) -> Nature {
        self.natures[usize::from(cell)]
    }

    fn add(&mut self, word: Word, nature: Nature) -> Option<Cell> {
        let cell = self.natures.len().try_into().ok()?;
        self.sheet.cells.push(word);
        self.natures.push(nature);
        Some(cell)
    }

    pub(super) fn fixed(&mut self, word: Word) -> Option<Cell> {
        self.fixed.get(&word).copied().or_else(|| {
            let cell = self.add(word, Nature::Fixed)?;
            Some(*self.fixed.entry(word).or_insert(cell))
        })
    }

    pub(super) fn register(&mut self, slot: u16, word: Word) -> Option<Cell> {
        let is_known = word.unknown == 0;
        let cell = self.add(word, if is_known { Nature::Known } else { Nature::Changing(0) })?;
        let Sheet { known_registers, registers, .. } = &mut self.sheet;
        if is_known { known_registers } else { registers }.push((slot, cell));
        Some(cell)
    }

    /// A load that gave `word`, and whose value the stream has at `position`.
    pub(super) fn load(&mut self, position: usize, word: Word) -> Option<Cell> {
        let cell = match word.unknown {
            u64::MAX => return self.fixed(word),
            0 => self.add(word, Nature::Known),
            _ => self.add(word, Nature::Changing(word.secret)),
        }?;
        self.sheet.loads.push((position as u32, cell));
        Some(cell)
    }

    pub(super) fn compute(&mut self, op: Op, operands: [Cell; 3]) -> Option<Cell> {
        if op == COPY {
            return Some(operands[0]);
        }
        let [a, b, c] = operands.map(|cell| *self.sheet.get(cell));
        let (word, natures) = (op.compute(&a, &b, &c), operands.map(|cell| self.nature(cell)));
        let is_taint_sure = !natures.iter().any(|it| matches!(it, Nature::Changing(_)));
        let [secret, possible] = op.sure_secret(self.secret(operands[0]), self.secret(operands[1]));
        let has_no_value = is_taint_sure && matches!(op, Op::Opaque(_));
        if natures == [Nature::Fixed; 3] || secret == possible || has_no_value {
            return self.fixed(word);
        }
        let is_known = is_taint_sure && a.unknown | b.unknown | c.unknown | word.unknown == 0;
        let result =
            self.add(word, if is_known { Nature::Known } else { Nature::Changing(secret) })?;
        let Sheet { known_steps, steps, .. } = &mut self.sheet;
        if is_known { known_steps } else { steps }.push(Step {
            op,
            operands,
            result,
            instruction: 0,
        });
        Some(result)
    }

    /// The bits that are sure to be secret.
    fn secret(&self, cell: Cell) -> u64 {
        match self.nature(cell) {
            Nature::Changing(secret) => secret,
            _ => self.sheet.get(cell).secret,
        }
    }

    pub(super) fn demand(&mut self, cell: Cell, word: Word) -> Option<()> {
        let may_change = self.nature(cell) != Nature::Fixed;
        self.sheet.words.extend(may_change.then_some((cell, word)));
        (*self.sheet.get(cell) == word).then_some(())
    }

    /// Demands that these bits of the cell keep their taint, and gives that.
    pub(super) fn keep_taint(&mut self, cell: Cell, mask: u64) -> Shadow {
        let Word { varies, secret, .. } = *self.sheet.get(cell);
        let shadow = Shadow { varies: varies & mask, secret: secret & mask };
        let may_change =
            matches!(self.nature(cell), Nature::Changing(secret) if mask & !secret != 0);
        self.sheet.taints.extend(may_change.then_some((cell, mask, shadow)));
        shadow
    }

    /// Drops all that neither a guard nor the `wanted` cells need. Memory keeps no values, so that
    /// is much of the work on public data.
    pub(super) fn finish(mut self, wanted: impl Iterator<Item = Cell>) -> Sheet {
        let Sheet { cells, registers, loads, known_steps, steps, words, taints, .. } =
            &mut self.sheet;
        let mut is_needed = vec![false; cells.len()];
        let guarded = words.iter().map(|it| it.0).chain(taints.iter().map(|it| it.0));
        wanted.chain(guarded).for_each(|cell| is_needed[usize::from(cell)] = true);
        for step in known_steps.iter().chain(&*steps).rev() {
            if is_needed[usize::from(step.result)] {
                step.operands.iter().for_each(|cell| is_needed[usize::from(*cell)] = true);
            }
        }
        for steps in [known_steps, steps] {
            steps.retain(|step| is_needed[usize::from(step.result)]);
        }
        registers.retain(|(_, cell)| is_needed[usize::from(*cell)]);
        loads.retain(|(_, cell)| is_needed[usize::from(*cell)]);
        self.sheet
    }
}
