//! `check` over harnesses, compilers, flags, ISAs and CPU models.

mod config;
mod matrix;
mod merge;

pub use config::SuiteFile;
pub use matrix::{Job, select};
pub use merge::merge;
