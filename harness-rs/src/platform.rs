//! The marks on a target that vestigia cannot check. `linux/` takes this file's place on the rest.

use crate::Mark;

/// Nobody answers here.
#[inline(always)]
pub(crate) unsafe fn mark(_: Mark, bytes: *mut u8, _: usize) -> Option<bool> {
    core::hint::black_box(bytes);
    None
}
