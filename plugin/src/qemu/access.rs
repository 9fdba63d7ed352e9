//! What QEMU says of a load or a store, in its callback.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use qemu_plugin_sys as sys;
use vestigia_trace::stream::Shape;

use super::api::optional;

/// `qemu_plugin_mem_value`. `width` is the logarithm of the size, and only so much of `data` is set.
#[repr(C)]
struct Value {
    width: u32,
    data: std::mem::MaybeUninit<[u64; 2]>,
}

/// By description. It saves two calls into QEMU on each access. Zero in an entry that is not filled.
static SHAPES: [AtomicU8; 1 << 18] = [const { AtomicU8::new(0) }; 1 << 18];

/// Its size and direction.
#[inline(always)]
pub fn shape(description: u32) -> Shape {
    known_shape(description).unwrap_or_else(|| {
        // SAFETY: both functions only pick bits out of their argument.
        let shape = unsafe {
            let size_shift = sys::qemu_plugin_mem_size_shift(description) as u8;
            Shape::new(size_shift, sys::qemu_plugin_mem_is_store(description))
        };
        if let Some(known) = SHAPES.get(description as usize) {
            known.store(shape.0, Relaxed);
        }
        shape
    })
}

/// The same, if QEMU has been asked before.
#[inline(always)]
pub fn known_shape(description: u32) -> Option<Shape> {
    let shape = SHAPES.get(description as usize)?.load(Relaxed);
    (shape != 0).then_some(Shape(shape))
}

/// Its value, zero-extended. QEMU tells that from 9.2 on.
#[inline(always)]
pub fn accessed_value(description: u32) -> Option<[u64; 2]> {
    static GET: OnceLock<Option<unsafe extern "C" fn(u32) -> Value>> = OnceLock::new();
    // SAFETY: the type is that of QEMU's header, this is the access's callback, and the member of
    // the union that is read is the one that QEMU set.
    unsafe {
        let Value { width, data } =
            (*GET.get_or_init(|| optional(c"qemu_plugin_mem_get_value")))?(description);
        let data = data.as_ptr();
        Some(match width {
            0 => [data.cast::<u8>().read().into(), 0],
            1 => [data.cast::<u16>().read().into(), 0],
            2 => [data.cast::<u32>().read().into(), 0],
            3 => [data.cast::<u64>().read(), 0],
            _ => data.read(),
        })
    }
}
