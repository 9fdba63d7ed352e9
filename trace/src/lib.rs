//! What vestigia's QEMU plugin and its analyzer share.

pub mod mark;
pub mod secret;
