//! Following one thread from block to block.

use vestigia_isa::GuestAddr;
use vestigia_taint::{Access, Accesses, Event, Exit, Flow as Ending, Sink, Taint};
use vestigia_trace::stream::{Message, Record, Records, Transfer};

use super::code::Index;
use super::machine::World;
use super::state::{Phase, Space, Thread};
use super::summaries::{Summary, Visit};
use super::tally::{Loss, Place, Sighting, Stack};
use crate::binary::Edge;
use crate::binary::disassembly::Flow;
use crate::model::findings::Class;

/// No routine reads so many bytes past what it was asked about.
const MOST_GRAZED_BYTES: usize = 512;
/// How many of the calls that began before the first mark are kept.
const MOST_OUTER_CALLS: usize = 4096;

pub struct Follower<'a, 'w> {
    pub world: &'a mut World<'w>,
    pub space: &'a mut Space,
    pub thread: &'a mut Thread,
}

#[inline(always)]
fn access(transfer: Transfer, value: u64) -> Access {
    let (instruction, bytes) = (transfer.instruction(), transfer.bytes());
    Access { address: transfer.address(), value, instruction, bytes }
}

pub fn class_of(sink: Sink) -> Class {
    match sink {
        Sink::Branch => Class::Control,
        Sink::Address => Class::Address,
        Sink::Division => Class::Division,
        Sink::Operand => Class::Operand,
    }
}

/// Gives the thread the accesses up to the next record of another kind.
#[inline(never)]
fn take_accesses<'a>(records: &mut Records<'a>, thread: &mut Thread) -> Option<Record<'a>> {
    let (mut loads, mut stores) =
        (std::mem::take(&mut thread.loads), std::mem::take(&mut thread.stores));
    let record = records.next_after(
        |transfer, value| loads.push(access(transfer, value)),
        |transfer| stores.push(access(transfer, 0)),
    );
    (thread.loads, thread.stores) = (loads, stores);
    record
}

impl Thread {
    /// Its calls in progress, after the first `skipped`.
    pub fn calls(&self, skipped: usize) -> Stack {
        Stack { calls: self.stack.callers(skipped).collect(), outer: self.outer }
    }
}

impl Follower<'_, '_> {
    pub fn follow(&mut self, words: &[u64]) {
        let mut records = Records(words);
        self.world.tally.is_muted = self.thread.muted > 0;
        while let Some(record) = take_accesses(&mut records, self.thread) {
            match record {
                Record::Block(name) => {
                    self.replay();
                    match self.world.code.named(name) {
                        Some(index) => {
                            self.enter(index);
                            self.stamp(&mut records);
                        }
                        None => self.world.tally.lose(Loss::Garbled, None),
                    }
                }
                Record::Message(words) => {
                    if Message::decode(words).and_then(|message| self.take(message)).is_none() {
                        self.world.tally.lose(Loss::Garbled, None);
                    }
                }
            }
        }
    }

    /// Replays the block that the thread was in, which has run to its end.
    #[inline]
    pub fn replay(&mut self) {
        if let Some(index) = self.thread.running.filter(|_| self.world.residue.is_some()) {
            self.watch_calls(index);
        }
        if let Some(index) = self.thread.running.filter(|_| self.world.inquirer.is_some()) {
            self.prepare_inquiry(index);
        }
        if let Some(index) = self.thread.running.filter(|_| self.world.layout.is_some()) {
            self.watch_layout(index);
        }
        let (World { code, events, .. }, thread) = (&mut *self.world, &mut *self.thread);
        if let Some(index) = thread.running {
            code.engine.notes_handlers = self.space.phase == Phase::Inside;
            if let Some(visit) = &mut thread.visit {
                visit.note(&thread.loads, &mut self.space.memory);
            }
            let accesses = Accesses { loads: &thread.loads, stores: &thread.stores };
            let exit = code.engine.run(
                code.blocks[index as usize].id,
                accesses,
                &mut thread.cpu,
                &mut self.space.memory,
                events,
            );
            self.leave(index, exit, self.thread.loads.len() + self.thread.stores.len());
            if self.world.residue.is_some() {
                self.watch_stores(index);
            }
            if !self.world.events.is_empty() {
                self.judge(index);
            }
            if let Some(audit) = &mut self.world.audit {
                audit.replayed(&self.world.code, index, &mut self.space.memory);
            }
        }
        self.thread.loads.clear();
        self.thread.stores.clear();
    }

    /// Replays the block that was just entered straight from its records, if the engine can and
    /// nothing else needs its accesses.
    #[inline]
    fn stamp(&mut self, records: &mut Records<'_>) {
        let World { code, audit: None, residue: None, inquirer: None, layout: None, .. } =
            self.world
        else {
            return;
        };
        let Thread { running: Some(index), visit: None, cpu, .. } = self.thread else { return };
        let (index, block) = (*index, code.blocks[*index as usize].id);
        code.engine.notes_handlers = self.space.phase == Phase::Inside;
        if code.engine.is_hot(block)
            && let Some((exit, accesses)) =
                code.engine.stamp(block, records, cpu, &mut self.space.memory)
        {
            self.leave(index, exit, accesses);
        }
    }

    /// Counts a block that has been replayed.
    #[inline(always)]
    fn leave(&mut self, index: Index, exit: Exit, accesses: usize) {
        let (World { code, tally, .. }, thread) = (&mut *self.world, &mut *self.thread);
        let (block, is_inside) =
            (&mut code.blocks[index as usize], self.space.phase == Phase::Inside);
        block.ran_in_region |= is_inside;
        block.ran_aloud |= is_inside && thread.muted == 0;
        tally.first_block.get_or_insert(index);
        tally.instructions += u64::from(block.last()) + 1;
        tally.events += 1 + accesses as u64;
        (thread.running, thread.left) = (None, Some((index, exit)));
        if exit.is_steered {
            tally.is_steered = true;
            tally.has_blind_turn |= !is_inside;
            block.steered_after.get_or_insert([tally.publics; 2])[1] = tally.publics;
        }
    }

    /// Replays the last block of a thread that was killed. It lacks some accesses, which is no loss.
    pub fn cut_short(&mut self) {
        self.world.tally.is_muted = self.thread.muted > 0;
        if let Some(index) = self.thread.running {
            let code = &self.world.code;
            let last = code.engine.code(code.blocks[index as usize].id).instructions.last();
            self.world.ends_at_trap |= last.is_some_and(|bytes| code.isa.trap(bytes).is_some());
        }
        let losses = std::mem::take(&mut self.world.tally.losses);
        self.replay();
        self.world.tally.losses = losses;
        self.thread.visit.take().into_iter().for_each(|visit| self.end_visit(visit));
    }

    #[inline(never)]
    fn judge(&mut self, index: Index) {
        let mut events = std::mem::take(&mut self.world.events);
        for event in events.drain(..) {
            self.look_for_pointers(event);
            match event {
                Event::Site { instruction, sink } => {
                    self.sight((index, instruction), class_of(sink))
                }
                Event::Random { instruction } => {
                    if let Some(kind) = self.world.randomness {
                        self.take_random_word(kind, (index, instruction))
                    }
                }
                Event::Doubt { instruction, doubt } => {
                    self.lose(Loss::Engine(doubt), Some((index, instruction)))
                }
                Event::StackRose { .. } | Event::HiddenStore { .. } => {}
                Event::FirstRead { byte, .. } if self.space.phase == Phase::Ended => {
                    self.unread(byte)
                }
                Event::FirstRead { byte, .. } => match &mut self.thread.visit {
                    Some(visit) if visit.first_reads.len() < MOST_GRAZED_BYTES => {
                        visit.first_reads.push(byte)
                    }
                    _ => self.world.tally.read(byte),
                },
            }
        }
        self.world.events = events;
    }

    /// A mark covers a pointer if one of its words is read, and then what that word points to.
    fn look_for_pointers(&mut self, event: Event) {
        let (word_bytes, Thread { loads, stores, .. }) = (self.word_bytes(), &*self.thread);
        let sources = &mut self.world.tally.sources;
        // Loads are in the order of their instructions.
        let from = |instruction| &loads[loads.partition_point(|it| it.instruction < instruction)..];
        match event {
            Event::FirstRead { instruction, byte } if byte.0 % word_bytes == 0 => {
                let holds = |it: &&Access| byte.0.wrapping_sub(it.address) < it.bytes.into();
                let load = from(instruction).iter().take(8).find(holds);
                if let Some(load) = load.filter(|it| u64::from(it.bytes) >= word_bytes) {
                    let rest = load.value >> (8 * (byte.0 - load.address));
                    sources.note_word(byte.0, rest & u64::MAX >> (64 - 8 * word_bytes));
                }
            }
            Event::Site { instruction, sink: Sink::Address } => {
                let mut accesses = from(instruction).first().into_iter().chain(stores);
                if let Some(access) = accesses.find(|it| it.instruction == instruction) {
                    sources.note_access(access.address);
                }
            }
            _ => {}
        }
    }

    /// Has the next read of a marked byte be its first.
    fn unread(&mut self, byte: GuestAddr) {
        if self.space.memory.bits(byte, Taint::Secret) == 0xff {
            self.space.memory.mark_unread(byte);
        }
    }

    /// Counts one execution of a site.
    pub fn sight(&mut self, place: Place, class: Class) {
        if matches!(self.space.phase, Phase::Before | Phase::Ended) {
            return;
        }
        let (tally, thread) = (&mut self.world.tally, &mut *self.thread);
        let context = thread.stack.context() ^ thread.outer.1 as u64;
        if self.space.phase == Phase::After {
            tally.has_later_leak |= thread.visit.is_none();
        } else if thread.visit.is_none() {
            tally.count((place, class), 1, context, || thread.calls(0));
        } else {
            let stack = thread.calls(0);
            let Some(Visit { held, .. }) = &mut thread.visit else { return };
            match held.iter_mut().find(|it| (it.place, it.class) == (place, class)) {
                Some(known) => known.count += 1,
                None => held.push(Sighting { place, class, context, stack, count: 1 }),
            }
        }
    }

    /// Outside the region that is no doubt, but values may be wrong from here on all the same.
    #[cold]
    pub fn lose(&mut self, loss: Loss, place: Option<Place>) {
        if self.space.phase == Phase::Inside {
            self.world.tally.lose(loss, place);
        } else if self.world.residue.is_some() && self.space.phase != Phase::Before {
            self.space.residue.losses.insert((loss, place));
        }
        self.thread.cpu.forget_values();
    }

    /// The last instruction that was replayed.
    pub fn last_place(&self) -> Option<Place> {
        let (index, _) = self.thread.left?;
        Some((index, self.world.code.blocks[index as usize].last()))
    }

    #[inline]
    fn enter(&mut self, index: Index) {
        let start = self.world.code.blocks[index as usize].addresses.start;
        self.thread.running = Some(index);
        if !self.space.handlers.is_empty() && self.follow_signal(start) {
            return;
        }
        let Some((from, exit)) = self.thread.left else { return };
        if !exit.leads_to(start) {
            self.lose(Loss::Branch, self.last_place());
        }
        self.cross(from, exit, index);
        if let Some(visit) = self.thread.visit.take_if(|visit| visit.returns_to == Some(start)) {
            self.end_visit(visit);
        }
    }

    /// Keeps the call stack, and notes where a summarised routine begins and ends.
    #[inline]
    fn cross(&mut self, from: Index, exit: Exit, to: Index) {
        let (code, thread) = (&self.world.code, &mut *self.thread);
        let (left, entered) = (&code.blocks[from as usize], &code.blocks[to as usize]);
        let imports = entered.is_in_c_library_file && !left.is_in_c_library_file;
        let flow = match exit.flow {
            Ending::Call => Flow::Call,
            Ending::Return => Flow::Return,
            Ending::Jump if left.is_indirect() => Flow::IndirectJump,
            Ending::Jump | Ending::Syscall if entered.summary.is_none() && !imports => return,
            Ending::Jump | Ending::Syscall => Flow::Jump,
        };
        let edge =
            Edge { flow, from: left.addresses.clone(), last: from, to: entered.addresses.start };
        thread.stack.step(&edge, code.isa.target().has_conditional_returns, || entered.function());
        if thread.stack.depth < -(thread.outer.1 as i64) {
            let returns = &mut self.world.tally.returns[thread.outer.0];
            if returns.len() == thread.outer.1 && returns.len() < MOST_OUTER_CALLS {
                returns.push(to);
            }
            thread.outer.1 += 1;
        }

        let depth = thread.stack.depth;
        if let Some(visit) = thread.visit.take_if(|visit| depth < visit.depth) {
            return self.end_visit(visit);
        }
        if thread.visit.is_some() || flow == Flow::Return || self.space.phase == Phase::Before {
            return;
        }
        let call = thread.stack.callers(0).next();
        let imported = || code.blocks[call.filter(|_| imports)? as usize].imported();
        if let Some(summary) = entered.summary.or_else(imported) {
            let is_tail_call = flow != Flow::Call && left.function().is_some();
            self.begin_visit(summary, call.filter(|_| !is_tail_call).unwrap_or(from), is_tail_call);
        }
    }

    #[inline(never)]
    fn begin_visit(&mut self, summary: Summary, call: Index, is_tail_call: bool) {
        let (world, thread) = (&mut *self.world, &mut *self.thread);
        thread.visit = Visit::begin(
            summary,
            thread.stack.depth,
            &mut thread.cpu,
            &self.space.memory,
            world.abi,
        );
        if let (Some(visit), Some(caller)) = (&mut thread.visit, thread.stack.callers(0).next()) {
            visit.returns_to = Some(world.code.blocks[caller as usize].addresses.end);
        }
        if matches!(summary, Summary::Multiplication { .. }) {
            let place = (call, world.code.blocks[call as usize].last());
            let context = thread.stack.context() ^ thread.outer.1 as u64;
            let stack = thread.calls(usize::from(!is_tail_call));
            let sighting = Sighting { place, class: Class::Operand, context, stack, count: 1 };
            thread.visit.iter_mut().for_each(|visit| visit.call = Some(sighting.clone()));
        }
        let divides_a_secret = matches!(summary, Summary::Division { .. })
            && thread.visit.as_ref().is_some_and(|visit| visit.arguments == Taint::Secret);
        if divides_a_secret && self.space.phase == Phase::Inside {
            let key = ((call, world.code.blocks[call as usize].last()), Class::Division);
            let stack = || thread.calls(usize::from(!is_tail_call));
            world.tally.count(key, 1, thread.stack.context() ^ thread.outer.1 as u64, stack);
        }
        let place = (call, world.code.blocks[call as usize].last());
        let (class, registers) = match summary {
            Summary::Division { registers } => (Class::Division, registers),
            Summary::Multiplication { registers } => (Class::Operand, registers),
            _ => return,
        };
        let arguments = self.world.abi.arguments.iter().copied().take(registers.into());
        self.explain_by_registers((place, class), arguments);
    }

    #[inline(never)]
    fn end_visit(&mut self, mut visit: Visit) {
        visit.set_result(&mut self.thread.cpu, self.world.abi);
        if let Some(call) = visit.call.take().filter(|_| visit.has_branched()) {
            visit.held = vec![call];
        }
        let is_guilty = !visit.is_innocent();
        let was_asked =
            is_guilty || matches!(visit.summary, Summary::Allocator { copies: true, .. });
        for byte in visit.first_reads {
            if was_asked { self.world.tally.read(byte) } else { self.unread(byte) }
        }
        if is_guilty && !matches!(visit.summary, Summary::Division { .. }) {
            for Sighting { place, class, context, stack, count } in visit.held {
                self.world.tally.count((place, class), count, context, || stack);
            }
        }
    }
}
