//! Shared memory through which the plugin feeds the taint engine. It carries secrets, so it is
//! never stored.
//!
//! Every thread and process of a run writes to one ring of slots. A thread takes the next slot by
//! drawing a *ticket*. At the start of each block, it draws another if any other thread has drawn
//! one since. So to read the slots in order is to meet the blocks in the order that they began,
//! and a thread that runs alone fills whole slots.
//!
//! Both ends are built into one binary, so nothing here is versioned.

mod mailbox;
mod record;
mod ring;

use bytemuck::{Pod, Zeroable};
use vestigia_isa::KernelAccesses;

pub use mailbox::{REPLY_BYTES, Reply};
pub use record::{Message, Placed, Question, Record, Records, Shape, Transfer};
pub use ring::{Slot, Stream, Writer};

/// What the analyzer asks of a run.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Orders {
    /// The secret, as [`Secret::to_words`](crate::secret::Secret::to_words) gives it.
    pub secret: [u64; 2],
    /// How many passes a `vestigia_next` loop makes.
    pub passes: u64,
    /// Non-zero to send the value of every store.
    pub sends_stores: u64,
    /// Non-zero to send the registers before every block.
    pub sends_registers: u64,
    /// Non-zero to stream from the first instruction, and not from the first mark.
    pub starts_at_once: u64,
    /// Non-zero if the program keeps the real clock and randomness, and may call `exec`.
    pub is_in_foreground: u64,
    /// Non-zero to make no system call before the reader has seen all that came before it.
    pub waits_for_reader: u64,
    /// The id of the reader's process. Once that is gone, a writer that waits for it ends too.
    pub reader: u64,
    /// The names of the registers to send, each followed by a space.
    pub registers: [u8; 2048],
    /// By system call number.
    pub syscalls: [KernelAccesses; 512],
}
