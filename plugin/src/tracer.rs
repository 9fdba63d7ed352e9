//! The hot path: QEMU calls into this for every block and every memory access.
//!
//! One thread, the first to mark, owns the producer. No lock guards it: other threads are turned
//! away by their vCPU number.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::ffi::{c_uint, c_void};
use std::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};

use vestigia_trace::channel::{Lane, Notice, Producer};
use vestigia_trace::event::Event;

use crate::{notice, qemu, rehearsal};

const NOBODY: u32 = u32::MAX;
const KNOWN: u8 = 0x80;

#[repr(C, align(64))]
struct Tracer {
    producer: UnsafeCell<Producer>,
    /// The owner while the region is open, and otherwise `NOBODY`.
    traced: AtomicU32,
    owner: AtomicU32,
    /// [`qemu::access_shape`] by its argument, with `KNOWN` set: two calls saved on each access.
    shapes: [AtomicU8; 1 << 18],
}

// SAFETY: only the owning thread touches the producer.
unsafe impl Sync for Tracer {}

static TRACER: Tracer = Tracer {
    producer: UnsafeCell::new(Producer::DETACHED),
    traced: AtomicU32::new(NOBODY),
    owner: AtomicU32::new(NOBODY),
    shapes: [const { AtomicU8::new(0) }; 1 << 18],
};

/// Proof that the current callback runs on the owning thread.
pub struct Owner(u32);

impl Owner {
    /// Makes the calling thread, whose number is `vcpu`, the owner if there is none yet.
    pub fn claim(vcpu: u32) -> Option<Self> {
        let _ = TRACER.owner.compare_exchange(NOBODY, vcpu, Relaxed, Relaxed);
        Self::of(vcpu)
    }

    /// `Some` if the calling thread, whose number is `vcpu`, is the owner.
    pub fn of(vcpu: u32) -> Option<Self> {
        (TRACER.owner.load(Relaxed) == vcpu).then_some(Self(vcpu))
    }

    /// `Some` if, in addition, the region is open.
    #[inline(always)]
    pub fn in_region(vcpu: u32) -> Option<Self> {
        (TRACER.traced.load(Relaxed) == vcpu).then_some(Self(vcpu))
    }

    #[inline(always)]
    pub fn producer(&mut self) -> &mut Producer {
        // SAFETY: this is the owning thread, and a callback makes one `Owner` at a time.
        unsafe { &mut *TRACER.producer.get() }
    }

    pub fn attach(&mut self, lane: Lane<'static>) {
        *self.producer() = Producer::new(lane);
    }

    pub fn open_region(&self) {
        TRACER.traced.store(self.0, Relaxed);
    }

    pub fn close_region(&self) {
        TRACER.traced.store(NOBODY, Relaxed);
    }
}

pub fn region_is_open() -> bool {
    TRACER.traced.load(Relaxed) != NOBODY
}

/// Leaves the process with no owner for good: the owner has exited, or this is a harness's child.
pub fn disown() {
    TRACER.traced.store(NOBODY, Relaxed);
    TRACER.owner.store(NOBODY - 1, Relaxed);
}

/// `word` is the block's event.
pub extern "C" fn block_entered(vcpu: c_uint, word: *mut c_void) {
    match Owner::in_region(vcpu) {
        Some(mut owner) => owner.producer().push(Event(word.addr() as u64)),
        None if region_is_open() => other_thread_ran(),
        None if rehearsal::is_active() => rehearsal::count_event(),
        None => {}
    }
}

#[cold]
#[inline(never)]
extern "C" fn other_thread_ran() {
    notice(Notice::OtherThread);
}

/// The word for [`memory_accessed`], for instruction `index` of a block.
pub fn access_word(index: usize) -> u64 {
    Event::access_by(index).0 ^ Event::access_bits(0, KNOWN)
}

/// `word` is the [`access_word`], whose `KNOWN` bit cancels that of the shape.
pub extern "C" fn memory_accessed(vcpu: c_uint, description: u32, address: u64, word: *mut c_void) {
    let shape = TRACER.shapes.get(description as usize).map_or(0, |shape| shape.load(Relaxed));
    match Owner::in_region(vcpu) {
        Some(owner) if shape != 0 => push_access(owner, address, shape, word),
        _ => accessed_unusually(vcpu, description, address, word),
    }
}

#[inline(always)]
fn push_access(mut owner: Owner, address: u64, shape: u8, word: *mut c_void) {
    owner.producer().push(Event(word.addr() as u64 ^ Event::access_bits(address, shape)));
}

/// Outside the region, or in a way that is not in `shapes` yet.
#[cold]
#[inline(never)]
extern "C" fn accessed_unusually(vcpu: c_uint, description: u32, address: u64, word: *mut c_void) {
    if let Some(owner) = Owner::in_region(vcpu) {
        let shape = qemu::access_shape(description) | KNOWN;
        if let Some(known) = TRACER.shapes.get(description as usize) {
            known.store(shape, Relaxed);
        }
        push_access(owner, address, shape, word);
    } else if rehearsal::is_active() {
        rehearsal::note_access(description, address);
    }
}
