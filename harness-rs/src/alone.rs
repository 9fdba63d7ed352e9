//! `next` when no vestigia is there.
//!
//! The C header is true once in a process. Here that would make `cargo test` skip the body of
//! every loop but the first, so each loop is true once.

use core::panic::Location;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const FREE: usize = 0;

/// The loops that are in their one pass.
static RUNNING: [AtomicUsize; 1024] = [const { AtomicUsize::new(FREE) }; 1024];

#[inline(never)]
pub(crate) fn next(caller: &'static Location<'static>) -> bool {
    // `core` has no thread ids, but a loop's place in the source and on a stack tell it apart.
    let on_stack = core::hint::black_box(&caller) as *const _ as usize;
    let in_source = (caller.line() as usize) << 8 ^ caller.file().as_ptr() as usize;
    let key = (on_stack ^ in_source.wrapping_mul(0x9e37_79b9)).max(FREE + 1);
    let swap = |old, new| {
        RUNNING.iter().any(|slot| slot.compare_exchange(old, new, Relaxed, Relaxed).is_ok())
    };
    if swap(key, FREE) {
        return false;
    }
    assert!(swap(FREE, key), "too many loops on vestigia_marks::next() were left unfinished");
    true
}
