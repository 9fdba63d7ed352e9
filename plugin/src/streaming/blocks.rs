//! The hot path of taint: the callbacks for every block and every access.

use std::ffi::{c_uint, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use vestigia_isa::GuestAddr;
use vestigia_trace::channel::{BlockCode, Notice};
use vestigia_trace::stream::{Message, Shape, Stream, Transfer};

use super::threads::{self, STREAM, send, with_ready_writer, with_writer};
use crate::guest::memory;
use crate::qemu::{self, Block, OnRun, Watcher};
use crate::recording::link::notice;
use crate::recording::parts::{self, Part};
use crate::recording::{definitions, translate};

/// Whether the process has ever started a thread, or mapped memory that others may write.
pub static IS_PARALLEL: AtomicBool = AtomicBool::new(false);

/// The address of each signal's handler.
pub static HANDLERS: [AtomicU64; 65] = [const { AtomicU64::new(0) }; 65];

/// A block that QEMU has translated. It is defined when it first runs, since a thread that
/// translates holds a lock of QEMU's, and so must not wait for room in the ring.
struct Translated {
    name: u64,
    is_defined: AtomicBool,
    definition: Vec<u64>,
    sends_registers: bool,
    /// Whether streaming begins here.
    is_first: bool,
}

/// `on_request` answers a client request.
pub fn instrument(block: &Block, on_request: OnRun) {
    let (Some(stream), Some(first)) = (STREAM.get(), block.instructions().next()) else { return };
    let is_first = translate::learn_layout(first.address(), first.host_address());
    for part in parts::of(block) {
        match part.is_request {
            true if qemu::writes_registers() => part.first().intercept(on_request),
            true => notice(Notice::UnansweredRequest),
            false => {}
        }
        if translate::is_instrumenting() {
            instrument_part(stream, block, &part, is_first && stream.orders().starts_at_once != 0);
        }
    }
}

fn instrument_part(stream: &Stream, block: &Block, part: &Part<'_>, is_first: bool) {
    let (Part { instructions, sizes, code, .. }, address) = (part, part.address());
    let orders = stream.orders();
    // A handler's stack pointer tells where its signal's frame lies.
    let sends_registers =
        orders.sends_registers != 0 || HANDLERS.iter().any(|it| it.load(Relaxed) == address.0);
    for (index, instruction) in instructions.iter().enumerate() {
        let callback = if orders.sends_stores != 0 { accessed_in_audit } else { accessed };
        instruction.on_access(callback, Transfer::by(index).0);
    }
    let (name, mut definition) = (stream.new_block_name(), Vec::new());
    definitions::with_place(address, part.first().host_address(), code, |path, file_offset| {
        let block = BlockCode { name, address: address.0, object: 0, file_offset, sizes, code };
        Message::Define { block, path }.encode(|record| definition.extend(record));
    });
    let is_defined = AtomicBool::new(false);
    let translated = Translated { name, is_defined, definition, sends_registers, is_first };
    part.entry(block).watch(translated, sends_registers || is_first);
}

impl Watcher for Translated {
    #[inline(always)]
    fn entered(&self, vcpu: u32) {
        if self.sends_registers || !self.is_defined.load(Acquire) {
            self.introduce(vcpu);
        }
        with_writer(vcpu, |writer| {
            writer.pass_boundary();
            writer.write(&[self.name]);
        });
    }
}

impl Translated {
    #[cold]
    #[inline(never)]
    fn introduce(&self, vcpu: u32) {
        let Some(stream) = STREAM.get() else { return };
        if self.is_first && threads::begin() {
            send_registers(stream, vcpu, true);
        }
        if !self.is_defined.load(Acquire) {
            with_writer(vcpu, |writer| {
                writer.pass_boundary();
                writer.write(&self.definition);
                self.is_defined.store(true, Release);
            });
        }
        if self.sends_registers {
            send_registers(stream, vcpu, false);
        }
    }
}

/// Sends the registers that the orders name. Only for a callback that may read registers.
pub fn send_registers(stream: &Stream, vcpu: u32, is_initial: bool) {
    static LISTED: OnceLock<Vec<(u64, usize)>> = OnceLock::new();
    let names = (0..).zip(stream.orders().registers.split(|byte| *byte == b' '));
    let numbered = |(position, name): (u64, &[u8])| {
        Some((position, qemu::register_named(name).filter(|_| !name.is_empty())?))
    };
    for &(position, number) in LISTED.get_or_init(|| names.filter_map(numbered).collect()) {
        qemu::read_bytes(number, |bytes| {
            send(vcpu, Message::Register { position, is_initial, bytes })
        });
    }
}

/// The usual access makes no call, so that it need save no registers.
extern "C" fn accessed(vcpu: c_uint, description: u32, address: u64, word: *mut c_void) {
    let sent = with_ready_writer(vcpu, |writer| {
        let shape = qemu::known_shape(description)?;
        if !shape.is_store() && IS_PARALLEL.load(Relaxed) {
            return None;
        }
        let value = |size_shift| memory::just_accessed(GuestAddr(address), size_shift);
        with_record(word, address, shape, value, |record| writer.write_if_room(record))
    });
    if sent.is_none() {
        accessed_with_care(vcpu, description, address, word);
    }
}

#[inline(never)]
extern "C" fn accessed_with_care(vcpu: c_uint, description: u32, address: u64, word: *mut c_void) {
    let shape = qemu::shape(description);
    let value = |size_shift| value(description, address, size_shift);
    with_writer(vcpu, |writer| {
        with_record(word, address, shape, value, |record| writer.write(record));
    });
}

/// `value` is given the logarithm of the size. The commonest sizes get code of their own.
#[inline(always)]
fn with_record<T>(
    word: *mut c_void,
    address: u64,
    shape: Shape,
    value: impl FnOnce(u8) -> [u64; 2],
    write: impl FnOnce(&[u64]) -> T,
) -> T {
    let first = Transfer(word.addr() as u64).at(address, shape).0;
    if shape.is_store() {
        write(&[first])
    } else if shape == Shape::new(3, false) {
        write(&[first, value(3)[0]])
    } else if shape == Shape::new(4, false) {
        let [low, high] = value(4);
        write(&[first, low, high])
    } else {
        write(&[first, value(shape.size_shift().min(2))[0]])
    }
}

extern "C" fn accessed_in_audit(vcpu: c_uint, description: u32, address: u64, word: *mut c_void) {
    accessed(vcpu, description, address, word);
    let shape = qemu::shape(description);
    if shape.is_store() {
        let value = value(description, address, shape.size_shift());
        let bytes = &bytemuck::bytes_of(&value)[..1 << shape.size_shift()];
        let message = Message::Stored { address, bytes };
        with_writer(vcpu, |writer| message.encode(|record| writer.write(record)));
    }
}

/// To read memory is quicker than to ask QEMU. But with other threads or shared memory, it may have
/// changed since the access, and QEMU makes an atomic instruction's store before it tells of its load.
#[inline(always)]
fn value(description: u32, address: u64, size_shift: u8) -> [u64; 2] {
    let told = IS_PARALLEL.load(Relaxed).then(|| qemu::accessed_value(description)).flatten();
    told.unwrap_or_else(|| memory::just_accessed(GuestAddr(address), size_shift))
}
