//! The first layer: QEMU's plugin API, from 1 (QEMU 7.2) to 7 (QEMU 11.1), and the host process.
//!
//! Only functions that every version exports are linked; the rest are looked up by name.
#![allow(unsafe_code)]

mod access;
mod api;
mod block;
mod hooks;
pub mod host;
mod registers;

pub use access::{accessed_value, known_shape, shape};
pub use api::{program, reads_registers, set_api, writes_registers};
pub use block::{Block, Entry, Instruction, OnRun, Watcher, access, access_shape};
pub use hooks::{Hooks, discard_translations, ignore_translations};
pub use registers::{read_bytes, read_flags, read_register, register_named, write_bytes};
