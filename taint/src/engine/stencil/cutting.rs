//! Makes a stencil from a shortcut, by trying that on one run without changing anything.

use std::collections::BTreeSet;
use std::ops::Range;

use vestigia_trace::stream::{self, Placed};

use super::areas::{Area, Bytes};
use super::{Move, Scene, Stencil};
use crate::engine::memory::{Memory, Shadow, byte_mask};
use crate::engine::replay::{Slots, shadow_of};
use crate::engine::shortcut::{Leg, Shortcut, at};
use crate::engine::steady::{Kind, Transfer};
use crate::ir::{Effect, Op, REGISTERS, SLOTS, Step};
use crate::word::Word;

/// Each is held apart from each other one.
const MOST_POINTERS: usize = 128;

/// One value that accesses are made from.
struct Pointer {
    value: u64,
    /// The position of its move, unless it is the same in every run.
    check: Option<usize>,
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
    slots: Box<Slots>,
    /// Whether a slot was set to a steady word, which no move has written yet.
    is_pending: Vec<bool>,
    /// The pointer that a slot has served as, since it was written.
    serves_as: Vec<Option<usize>>,
    pointers: Vec<Pointer>,
    moves: Vec<Move>,
    written: BTreeSet<u16>,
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
        slots: Box::new(*scene.slots),
        is_pending: vec![false; SLOTS],
        serves_as: vec![None; SLOTS],
        pointers: Vec::new(),
        moves: Vec::new(),
        written: BTreeSet::new(),
        minded: vec![!0; length],
        before: Bytes::new(),
        after: Bytes::new(),
        tainted: BTreeSet::new(),
    };
    shortcut.legs.iter().try_for_each(|leg| cutter.follow(leg))?;
    let is_whole = cutter.loads.is_empty() && cutter.stores.is_empty();
    (is_whole && cutter.pointers.len() <= MOST_POINTERS).then(|| cutter.finish(next, accesses))
}

impl Cutter<'_> {
    fn follow(&mut self, Leg { settings, steps, guard, transfers }: &Leg) -> Option<()> {
        settings.iter().for_each(|(slot, word)| self.set(*slot, *word));
        steps.iter().try_for_each(|step| self.compute(step))?;
        if let Some(((word, _), last)) = guard.zip(steps.last()) {
            self.guard(last.result, Move::Equals(last.result, word))?;
        }
        transfers.iter().try_for_each(|transfer| self.transfer(transfer))
    }

    fn set(&mut self, slot: u16, word: Word) {
        (self.slots[at(slot)], self.is_pending[at(slot)]) = (word, true);
        self.serves_as[at(slot)] = None;
    }

    /// Adds a move that writes `slot`.
    fn write(&mut self, slot: u16, writing: Move) -> Option<()> {
        writing.make(self.words, &mut self.slots)?;
        self.moves.push(writing);
        self.written.insert(slot);
        (self.is_pending[at(slot)], self.serves_as[at(slot)]) = (false, None);
        Some(())
    }

    /// Adds a move that demands something of `slot`, unless that is sure to hold.
    fn guard(&mut self, slot: u16, demand: Move) -> Option<()> {
        demand.make(self.words, &mut self.slots)?;
        self.moves.extend((!self.is_pending[at(slot)]).then_some(demand));
        Some(())
    }

    fn compute(&mut self, step: &Step) -> Option<()> {
        match step.op {
            Op::Effect(Effect::Check(_)) => {
                let (slot, shadow) = (step.operands[0], Shadow::default());
                self.guard(slot, Move::Tainted { slot, mask: !0, shadow })?;
                self.set(step.result, Word::known(0));
                Some(())
            }
            Op::Effect(_) => None,
            _ => {
                for slot in step.operands {
                    if self.is_pending[at(slot)] {
                        self.write(slot, Move::Set(slot, self.slots[at(slot)]))?;
                    }
                }
                self.write(step.result, Move::Compute(*step))
            }
        }
    }

    fn transfer(&mut self, transfer: &Transfer) -> Option<()> {
        let Transfer { word, slot, bytes, kind, .. } = *transfer;
        let is_store = matches!(kind, Kind::Put | Kind::Store);
        let real = if is_store { self.stores.pop()? } else { self.loads.pop()? };
        let (places, mask) = (self.place(transfer, real)?, byte_mask(bytes));
        let Some(position) = real.value_at else {
            let shadow = shadow_of(if kind == Kind::Put { word } else { self.slots[at(slot)] });
            if kind == Kind::Store {
                self.guard(slot, Move::Tainted { slot, mask, shadow })?;
            }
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
        let shadow = self.read(places)?;
        if kind == Kind::Load {
            self.minded[position] = 0;
            return self.write(slot, Move::Load { slot, position: position as u32, shadow });
        }
        let Shadow { varies, secret } = shadow;
        self.minded[position] = !varies;
        let value = self.words[position] & !varies;
        (word == Word { value, unknown: varies, varies, secret }).then_some(())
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
        let base = self.slots[at(slot)];
        let start = base.value.wrapping_add_signed(offset.into()) & self.address_mask;
        let (made, limit) = (real.transfer, self.address_mask & stream::Transfer::ADDRESS_MASK);
        let is_same =
            (made.address(), made.instruction(), made.bytes()) == (start, instruction, bytes);
        (base.unknown == 0 && is_same && start + u64::from(bytes) <= limit).then_some(())?;

        let places = start..start + u64::from(bytes);
        let index = *self.serves_as[at(slot)].get_or_insert_with(|| {
            let check = (!self.is_pending[at(slot)]).then_some(self.moves.len());
            self.moves.extend(check.map(|_| Move::Base {
                slot,
                area: 0,
                distance: 0,
                leads: false,
            }));
            let (value, touched) = (base.value, places.clone());
            self.pointers.push(Pointer { value, check, touched, positions: Vec::new() });
            self.pointers.len() - 1
        });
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
    fn areas(&mut self) -> Vec<(Area, bool)> {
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
            // A pointer that never changes sorts first, and then none leads.
            let leader = members.iter().map(|it| it.check).min().flatten();
            for Pointer { value, check, .. } in members {
                let Some(position) = *check else { continue };
                if let Move::Base { area, distance, leads, .. } = &mut self.moves[position] {
                    (*area, *distance) = (areas.len() as u16, start.wrapping_sub(*value));
                    *leads = *check == leader;
                }
            }
            areas.push((area, leader.is_some()));
        }
        areas
    }

    fn finish(mut self, next: u16, accesses: usize) -> Stencil {
        let (areas, can_move): (Vec<Area>, Vec<bool>) = self.areas().into_iter().unzip();
        let pairs = (0..areas.len()).flat_map(|one| (0..one).map(move |other| [one, other]));
        let are_rivals = |pair: &[usize; 2]| {
            pair.iter().any(|it| can_move[*it]) && pair.iter().any(|it| areas[*it].is_written())
        };
        let with_word = |slot: u16| (slot, self.slots[at(slot)]);
        let results = (0..REGISTERS as u16).chain([next]).filter(|slot| self.is_pending[at(*slot)]);
        Stencil {
            saved: self.written.range(..REGISTERS as u16).copied().map(with_word).collect(),
            results: results.map(with_word).collect(),
            rivals: pairs.filter(are_rivals).collect(),
            loads_a_secret: self.before.values().any(|byte| byte.secret != 0),
            expected: self.words.to_vec(),
            moves: self.moves,
            minded: self.minded,
            areas,
            has_moved: false,
            accesses,
        }
    }
}
