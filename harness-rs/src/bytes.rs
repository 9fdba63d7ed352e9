//! Which types a mark may overwrite.

use core::num::Wrapping;

/// A type for which any bytes are a valid value: numbers, and arrays and slices of them.
///
/// # Safety
///
/// Every pattern of `size_of_val` bytes must be a valid value, on which no `unsafe` code can
/// misbehave.
#[diagnostic::on_unimplemented(
    message = "vestigia cannot replace a `{Self}` with arbitrary bytes",
    note = "for a Vec or a Box, mark the contents: `&mut vec[..]`",
    note = "for a structured key, `draw` a seed, make the key from it, and mark that `derived`"
)]
pub unsafe trait AnyBytes {}

macro_rules! any_bytes {
    ($($number:ty)*) => {$(
        // SAFETY: every bit pattern is a number.
        unsafe impl AnyBytes for $number {}
    )*};
}
any_bytes!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64);

// SAFETY: it is nothing but its elements.
unsafe impl<T: AnyBytes, const N: usize> AnyBytes for [T; N] {}
// SAFETY: it is nothing but its elements.
unsafe impl<T: AnyBytes> AnyBytes for [T] {}
// SAFETY: it is a transparent wrapper.
unsafe impl<T: AnyBytes> AnyBytes for Wrapping<T> {}

/// A type that owns nothing beyond its own bytes: any `Copy` type, and slices of them.
#[diagnostic::on_unimplemented(
    message = "a `{Self}` is not `Copy`, so its own bytes may not be its value",
    note = "mark its contents, as `&mut vec[..]`, or its encoding as bytes"
)]
pub trait Plain: Sealed {}

impl<T: Copy> Plain for T {}
impl<T: Copy> Plain for [T] {}

pub trait Sealed {}

impl<T: Copy> Sealed for T {}
impl<T: Copy> Sealed for [T] {}
