//! Makes a stencil from a shortcut, by trying that on one run without changing anything.

use std::collections::BTreeSet;
use std::ops::Range;

use vestigia_trace::stream::{self, Placed};

use super::areas::{Area, Bytes};
use super::sheet::{Cell, Draft, Nature};
use super::{Base, Scene, Stencil};
use crate::engine::memory::{Memory, Shadow, byte_mask};
use crate::engine::replay::Slots;
use crate::engine::shortcut::{Leg, Shortcut, at};
use crate::engine::steady::{Kind, Transfer};
use crate::ir::{Effect, Op, REGISTERS, SLOTS, Step};
use crate::word::Word;

/// Each is held apart from each other one.
const MOST_POINTERS: usize = 128;

/// One value that accesses are made from.
struct Pointer {
    cell: Cell,
    touched: Range<u64>,
    /// Where the stream has the addresses.
    positions: Vec<u32>,
}

struct Cutter<'a> {
    words: &'a [u64],
    /// Those that are still unmatched, last first.
    loads: Vec<Placed>,
    stores: Vec<Placed>,
    memory: &'a mut Memory,
    address_mask: u64,
    /// As the run begins.
    slots: &'a Slots,
    draft: Draft,
    /// The cell that each slot now stands for, and the slots that the run writes.
    cells: Vec<Option<Cell>>,
    written: BTreeSet<u16>,
    pointers: Vec<Pointer>,
    minded: Vec<u64>,
    before: Bytes,
    after: Bytes,
    /// The bytes that any store gives taint.
    tainted: BTreeSet<u64>,
}

/// `None` if the run finds anything, or does anything unusual. The shortcut's registers must hold.
pub(super) fn cut(shortcut: &Shortcut, next: u16, scene: &mut Scene<'_, '_>) -> Option<Stencil> {
    let (placed, length) = scene.records.placed()?;
    let accesses = placed.len();
    let (loads, stores) = placed.into_iter().rev().partition(|it| it.value_at.is_some());
    let mut cutter = Cutter {
        words: &scene.records.0[..length],
        loads,
        stores,
        memory: scene.memory,
        address_mask: scene.address_mask,
        slots: scene.slots,
        draft: Draft::default(),
        cells: vec![None; SLOTS],
        written: BTreeSet::new(),
        pointers: Vec::new(),
        minded: vec![!0; length],
        before: Bytes::new(),
        after: Bytes::new(),
        tainted: BTreeSet::new(),
    };
    // The slot after the registers always holds zero.
    for &(slot, word) in shortcut.registers.iter().chain(&[(REGISTERS as u16, Word::known(0))]) {
        cutter.cells[at(slot)] = Some(cutter.draft.fixed(word)?);
    }
    shortcut.legs.iter().try_for_each(|leg| cutter.follow(leg))?;
    (cutter.loads.is_empty() && cutter.stores.is_empty()).then(|| cutter.finish(next, accesses))
}

impl Cutter<'_> {
    fn follow(&mut self, Leg { settings, steps, guard, transfers }: &Leg) -> Option<()> {
        settings.iter().try_for_each(|(slot, word)| self.set(*slot, *word))?;
        steps.iter().try_for_each(|step| self.compute(step))?;
        if let Some(((word, _), last)) = guard.zip(steps.last()) {
            let cell = self.cell(last.result)?;
            self.draft.demand(cell, word)?;
            self.set(last.result, word)?;
        }
        transfers.iter().try_for_each(|transfer| self.transfer(transfer))
    }

    fn cell(&mut self, slot: u16) -> Option<Cell> {
        let cell = &mut self.cells[at(slot)];
        *cell = cell.or_else(|| self.draft.register(slot, self.slots[at(slot)]));
        *cell
    }

    fn write(&mut self, slot: u16, cell: Cell) {
        self.cells[at(slot)] = Some(cell);
        self.written.insert(slot);
    }

    fn set(&mut self, slot: u16, word: Word) -> Option<()> {
        self.draft.fixed(word).map(|cell| self.write(slot, cell))
    }

    fn compute(&mut self, step: &Step) -> Option<()> {
        let [a, b, c] = step.operands.map(|slot| self.cell(slot));
        match step.op {
            Op::Effect(Effect::Check(_)) => {
                (self.draft.keep_taint(a?, !0) == Shadow::default()).then_some(())?;
                self.set(step.result, Word::known(0))
            }
            Op::Effect(_) => None,
            op => self.draft.compute(op, [a?, b?, c?]).map(|cell| self.write(step.result, cell)),
        }
    }

    fn transfer(&mut self, transfer: &Transfer) -> Option<()> {
        let Transfer { word, slot, bytes, kind, .. } = *transfer;
        let is_store = matches!(kind, Kind::Put | Kind::Store);
        let real = if is_store { self.stores.pop()? } else { self.loads.pop()? };
        let places = self.place(transfer, real)?;
        let Some(position) = real.value_at else {
            let stored = if kind == Kind::Put { self.draft.fixed(word) } else { self.cell(slot) }?;
            let shadow = self.draft.keep_taint(stored, byte_mask(bytes));
            let byte = |place: u32| Shadow {
                varies: shadow.varies >> (8 * place) & 0xff,
                secret: shadow.secret >> (8 * place) & 0xff,
            };
            for (address, written) in places.zip((0..).map(byte)) {
                self.after.insert(address, written);
                self.tainted.extend((written != Shadow::default()).then_some(address));
            }
            return Some(());
        };
        let Shadow { varies, secret } = self.read(places)?;
        let loaded =
            Word { value: self.words[position] & !varies, unknown: varies, varies, secret };
        if kind == Kind::Load {
            self.minded[position] = 0;
            return self.draft.load(position, loaded).map(|cell| self.write(slot, cell));
        }
        self.minded[position] = !varies;
        (word == loaded).then_some(())
    }

    /// The taint of these bytes, unless this is the first read of a secret.
    fn read(&mut self, places: Range<u64>) -> Option<Shadow> {
        let mut all = Shadow::default();
        for address in places.rev() {
            let byte = match self.after.get(&address) {
                Some(written) => *written,
                None => *self.before.entry(address).or_insert_with(|| self.memory.read(address, 1)),
            };
            all = Shadow {
                varies: all.varies << 8 | byte.varies,
                secret: all.secret << 8 | byte.secret,
            };
        }
        (all.secret & !all.varies == 0).then_some(all)
    }

    /// The bytes that `transfer` touches, if it is the `real` access.
    fn place(&mut self, transfer: &Transfer, real: Placed) -> Option<Range<u64>> {
        let Transfer { base: slot, offset, instruction, bytes, .. } = *transfer;
        let cell =
            self.cell(slot).filter(|it| !matches!(self.draft.nature(*it), Nature::Changing(_)))?;
        let base = *self.draft.sheet.get(cell);
        let start = base.value.wrapping_add_signed(offset.into()) & self.address_mask;
        let (made, limit) = (real.transfer, self.address_mask & stream::Transfer::ADDRESS_MASK);
        let is_same =
            (made.address(), made.instruction(), made.bytes()) == (start, instruction, bytes);
        (base.unknown == 0 && is_same && start + u64::from(bytes) <= limit).then_some(())?;

        let places = start..start + u64::from(bytes);
        let index = self.pointers.iter().position(|it| it.cell == cell).or_else(|| {
            self.pointers.push(Pointer { cell, touched: places.clone(), positions: Vec::new() });
            (self.pointers.len() <= MOST_POINTERS).then(|| self.pointers.len() - 1)
        })?;
        let Pointer { touched, positions, .. } = &mut self.pointers[index];
        *touched = touched.start.min(places.start)..touched.end.max(places.end);
        // The first half of a long access speaks for both. So they must move together.
        let address_at = real.address_at as u32;
        let is_second_half = stream::Transfer(self.words[real.address_at]).address() != start;
        if is_second_half {
            positions.contains(&address_at).then_some(())?;
        } else {
            positions.push(address_at);
        }
        Some(places)
    }

    /// Joins the pointers whose bytes overlap. Gives each area, and whether it can move.
    fn areas(&mut self, bases: &mut Vec<Base>) -> Vec<(Area, bool)> {
        self.pointers.sort_by_key(|pointer| pointer.touched.start);
        let (mut areas, mut rest) = (Vec::new(), &self.pointers[..]);
        while let Some(first) = rest.first() {
            let (Range { start, mut end }, mut count) = (first.touched.clone(), 0);
            while let Some(joining) = rest.get(count).filter(|it| it.touched.start < end) {
                (end, count) = (end.max(joining.touched.end), count + 1);
            }
            let members;
            (members, rest) = rest.split_at(count);
            let mut area = Area::new(start, end, [&self.before, &self.after], &self.tainted);
            area.positions.extend(members.iter().flat_map(|it| &it.positions));
            let changes = |it: &&Pointer| self.draft.nature(it.cell) != Nature::Fixed;
            let can_move = members.iter().all(|it| changes(&it));
            bases.extend(members.iter().filter(changes).enumerate().map(|(index, it)| Base {
                cell: it.cell,
                area: areas.len() as u16,
                distance: start.wrapping_sub(self.draft.sheet.get(it.cell).value),
                leads: can_move && index == 0,
            }));
            areas.push((area, can_move));
        }
        areas
    }

    fn finish(mut self, next: u16, accesses: usize) -> Stencil {
        let mut bases = Vec::new();
        let (areas, can_move): (Vec<Area>, Vec<bool>) = self.areas(&mut bases).into_iter().unzip();
        let pairs = (0..areas.len()).flat_map(|one| (0..one).map(move |other| [one, other]));
        let are_rivals = |pair: &[usize; 2]| {
            pair.iter().any(|it| can_move[*it]) && pair.iter().any(|it| areas[*it].is_written())
        };
        let outlives = |slot: &&u16| at(**slot) < REGISTERS || **slot == next;
        let with_cell = |slot: &u16| Some((*slot, self.cells[at(*slot)]?));
        let results = Vec::from_iter(self.written.iter().filter(outlives).filter_map(with_cell));
        let wanted = results.iter().map(|it| it.1).chain(bases.iter().map(|it| it.cell));
        Stencil {
            sheet: self.draft.finish(wanted),
            bases,
            results,
            rivals: pairs.filter(are_rivals).collect(),
            loads_a_secret: self.before.values().any(|byte| byte.secret != 0),
            expected: self.words.to_vec(),
            minded: self.minded,
            areas,
            has_moved: false,
            accesses,
        }
    }
}
