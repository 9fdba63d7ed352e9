//! Replays blocks on a thread's registers and a process's memory.

mod accesses;
mod cpu;
mod handling;
mod inquiry;
mod memory;
mod pace;
mod rehearsal;
mod replay;
mod shortcut;
mod steady;
mod stencil;
#[cfg(test)]
mod tests;

use vestigia_isa::{GuestAddr, Isa};
use vestigia_trace::stream::Records;

use accesses::Unmatched;
pub use accesses::{Access, Accesses};
pub use cpu::{Cpu, Register};
use handling::Handling;
pub use inquiry::{Answer, Inquiry, Lineage};
pub use memory::Memory;
use pace::Paces;
pub use rehearsal::Planned;
use replay::Replay;
use stencil::Scene;

use crate::ir::{Flow, SLOTS, Sink};
use crate::lift::{Code, Lifted, Mode, Model, Watch, lift, model};
use crate::word::Taint;

/// Why the engine may have lost track of a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Doubt {
    /// It has no rule for the instruction.
    Unmodelled,
    /// The instruction made other accesses than its rule does.
    Access,
    /// An access was not at the address that the engine computed.
    Address,
    /// The emulator does not report this access, and the engine does not know its address.
    HiddenAccess,
}

/// What a block's replay found. `instruction` is an index into the block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the variants explain their fields")]
pub enum Event {
    /// A secret reached a sink.
    Site { instruction: u16, sink: Sink },
    /// What follows cannot be trusted to be complete.
    Doubt { instruction: u16, doubt: Doubt },
    /// A byte of [`Memory::mark_secret`] was read for the first time.
    FirstRead { instruction: u16, byte: GuestAddr },
    /// With [`Watch::randomness`]: the processor gave a random number.
    Random { instruction: u16 },
    /// With [`Watch::storage`]: the stack pointer rose, or moved and is not known.
    StackRose { instruction: u16, from: Option<u64>, to: Option<u64>, varies: bool },
    /// Likewise: these bytes were written, though the emulator may not have said so.
    HiddenStore { instruction: u16, start: GuestAddr, length: u64 },
}

/// How a block ended.
#[derive(Clone, Copy, Debug)]
pub struct Exit {
    /// The kind of its last instruction.
    pub flow: Flow,
    /// Whether another secret could have made it go elsewhere, or leave other taint. A public value
    /// that varies is enough for that, at a branch, an address or a division.
    pub is_steered: bool,
    /// The next address, in the bits of it that are `known`.
    next: u64,
    known: u64,
}

impl Exit {
    /// Ends a run of `block`, whose steps have all been taken.
    #[inline(always)]
    fn of(block: BlockId, lifted: &Lifted, model: &Model, cpu: &mut Cpu, is_steered: bool) -> Self {
        let (Lifted { program, it, .. }, &Model { address_mask, thumb_bit, .. }) = (lifted, model);
        if program.flow == Flow::Call {
            cpu.last_call = Some(block);
        }
        let next = cpu.slots[usize::from(program.next) % SLOTS];
        let thumb = (thumb_bit & !next.unknown != 0).then_some(next.value & thumb_bit != 0);
        cpu.mode = Mode { thumb, it: *it };
        let is_steered = is_steered || next.varies & address_mask != 0;
        let known = address_mask & !thumb_bit & !next.unknown;
        Self { flow: program.flow, is_steered, next: next.value, known }
    }

    /// Whether the engine's own result allows the next block to start there.
    #[inline]
    pub fn leads_to(&self, start: GuestAddr) -> bool {
        (start.0 ^ self.next) & self.known == 0
    }
}

/// A block that an [`Engine`] has been given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BlockId(u32);

struct Block {
    code: Code,
    /// It is lifted when it first runs, once for each mode that it is entered in.
    versions: Vec<Version>,
    /// Whether its next run may fit a stencil.
    is_hot: bool,
}

struct Version {
    mode: Mode,
    lifted: Lifted,
    paces: Paces,
    handling: Handling,
}

impl Block {
    #[inline]
    fn version(&mut self, model: &Model, cpu: &Cpu, watch: &Watch) -> &mut Version {
        let mode = cpu.mode;
        let index = self.versions.iter().position(|it| it.mode == mode).unwrap_or_else(|| {
            let lifted = lift(model, &self.code, mode, watch);
            let handling = Handling::new(&lifted.program.steps, cpu.stack_slot());
            self.versions.push(Version { mode, lifted, paces: Paces::default(), handling });
            self.versions.len() - 1
        });
        &mut self.versions[index]
    }
}

/// The blocks of a program. All of its threads and processes can share one.
pub struct Engine {
    model: &'static Model,
    watch: Watch,
    blocks: Vec<Block>,
    shortened: u64,
    /// Whether to note, for [`Engine::handlers`], the instructions that handle a secret.
    pub notes_handlers: bool,
    /// While there is one, a block that meets a secret takes no shortcut.
    pub inquiry: Option<Inquiry>,
}

impl Engine {
    /// With no block yet.
    pub fn new(isa: Isa) -> Self {
        Self::watching(isa, Watch::default())
    }

    /// The same, to look for more than the usual sites.
    pub fn watching(isa: Isa, watch: Watch) -> Self {
        let (model, blocks) = (model(isa), Vec::new());
        Self { model, watch, blocks, shortened: 0, notes_handlers: false, inquiry: None }
    }

    /// With [`Watch::storage`], for a block that has run: each word of the registers that it
    /// writes, as [`Cpu::secret_registers`] numbers them, and the instruction that does, in order.
    pub fn register_writes(&self, block: BlockId) -> &[(usize, u16)] {
        self.blocks[block.0 as usize].versions.first().map_or(&[], |it| &it.lifted.writes)
    }

    /// The instructions of a block that were seen to handle a secret, other than by saving it on
    /// the stack. Only a block's first few runs with a secret are looked at.
    pub fn handlers(&self, block: BlockId) -> impl Iterator<Item = u16> {
        self.blocks[block.0 as usize].versions.iter().flat_map(|it| it.handling.instructions())
    }

    /// Adds a block. To replay a part of one, as after a fault, define that part.
    pub fn define(&mut self, code: Code) -> BlockId {
        self.blocks.push(Block { code, versions: Vec::new(), is_hot: false });
        BlockId(self.blocks.len() as u32 - 1)
    }

    /// The code that a block was defined with.
    pub fn code(&self, block: BlockId) -> &Code {
        &self.blocks[block.0 as usize].code
    }

    /// How many runs of blocks have skipped their steady steps.
    pub fn shortened_runs(&self) -> u64 {
        self.shortened
    }

    /// Replays one run of a whole block, which made these accesses, and appends what it finds.
    #[inline(always)]
    pub fn run(
        &mut self,
        block: BlockId,
        accesses: Accesses<'_>,
        cpu: &mut Cpu,
        memory: &mut Memory,
        events: &mut Vec<Event>,
    ) -> Exit {
        let entered = &mut self.blocks[block.0 as usize];
        let Version { lifted, paces, handling, .. } = entered.version(self.model, cpu, &self.watch);
        let (program, address_mask) = (&lifted.program, self.model.address_mask);
        let (loads, stores) = (Unmatched::new(accesses.loads), Unmatched::new(accesses.stores));
        let mut replay = Replay { memory, loads, stores, address_mask, events, is_steered: false };
        let inquiry = self.inquiry.as_mut().filter(|inquiry| {
            let least = if inquiry.minds_public_values() { Taint::Varies } else { Taint::Secret };
            let outputs =
                handling.outputs_without(least, accesses.loads, replay.memory, &cpu.slots);
            outputs.inspect(|outputs| cpu.forget_tags(outputs)).is_none()
        });
        let (mut is_shortened, mut is_hot) = (false, false);
        if let Some(inquiry) = inquiry {
            inquiry.run(block, &program.steps, handling, &mut replay, cpu);
        } else if self.notes_handlers && handling.is_due(accesses.loads, replay.memory, &cpu.slots)
        {
            handling.run(&program.steps, &mut replay, &mut cpu.slots);
        } else {
            let pace = paces.after(cpu.last_call, program);
            is_shortened = pace.run(program, &mut replay, &mut cpu.slots);
            is_hot = pace.is_hot() || paces.are_split();
        }
        replay.finish();
        let exit = Exit::of(block, lifted, self.model, cpu, replay.is_steered);
        self.shortened += u64::from(is_shortened);
        entered.is_hot = is_hot;
        exit
    }

    /// Whether [`Engine::stamp`] is worth a try.
    #[inline]
    pub fn is_hot(&self, block: BlockId) -> bool {
        self.blocks[block.0 as usize].is_hot
    }

    /// Does as [`Engine::run`] would with the accesses that come next in `records`, and takes those,
    /// if the run is like the block's earlier ones and finds nothing. It also gives how many they
    /// were. Otherwise it changes nothing.
    #[inline(always)]
    pub fn stamp(
        &mut self,
        block: BlockId,
        records: &mut Records<'_>,
        cpu: &mut Cpu,
        memory: &mut Memory,
    ) -> Option<(Exit, usize)> {
        if self.inquiry.is_some() || memory.tags.is_some() {
            return None;
        }
        let Version { lifted, paces, handling, .. } =
            self.blocks[block.0 as usize].version(self.model, cpu, &self.watch);
        let handling = Some(&*handling).filter(|_| self.notes_handlers);
        let address_mask = self.model.address_mask;
        let mut scene = Scene { records, slots: &mut cpu.slots, memory, address_mask };
        let accesses =
            paces.after(cpu.last_call, &lifted.program).with_trial(|shortcut, trial| {
                trial.stamp(shortcut, lifted.program.next, handling, &mut scene)
            })?;
        self.shortened += 1;
        Some((Exit::of(block, lifted, self.model, cpu, false), accesses))
    }
}
