//! From an object and an offset to functions, files and lines.
//!
//! Everything is lazy: debug information is found and read only when an address must be named.

mod call_stack;
mod calls;
mod cores;
mod debug_file;
pub mod disassembly;
mod dwarf;
mod frame_layout;
pub mod ghc;
mod go;
mod image;
mod names;
mod object_file;
mod plumbing;
pub mod routines;
mod symbols;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

pub use call_stack::{CallStack, Edge};
pub use calls::Callee;
pub use cores::{Core, riscv_extensions};
pub use names::Names;
pub use object_file::ObjectFile;
pub use plumbing::is_runtime_file;

use crate::model::findings::Location;
use crate::model::problem::Result;

/// One function that an instruction lies in. Inlining gives an instruction several.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Frame {
    /// Its demangled name.
    pub function: Option<String>,
    /// The source file, as the compiler saw it.
    pub file: Option<String>,
    /// The line, from 1.
    pub line: Option<u32>,
    /// The column, from 1.
    pub column: Option<u32>,
    /// Whether the function was inlined into the next frame's.
    pub inlined: bool,
}

/// The ELF files opened so far, each once.
#[derive(Default)]
pub struct Objects {
    opened: Mutex<HashMap<PathBuf, Arc<ObjectFile>>>,
}

impl Objects {
    /// The ELF file at `path`, as it was when first opened.
    pub fn open(&self, path: &Path) -> Result<Arc<ObjectFile>> {
        let mut opened = self.opened.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(object) = opened.get(path) {
            return Ok(Arc::clone(object));
        }
        let object = Arc::new(ObjectFile::open(path)?);
        opened.insert(path.to_owned(), Arc::clone(&object));
        Ok(object)
    }

    /// The file that holds an instruction, if it is in one that can be read.
    pub fn file_of(&self, at: &Location) -> Option<Arc<ObjectFile>> {
        self.open(at.object.as_ref()?).ok()
    }
}

/// A C++ or Rust symbol as its source spells it. To the demangler, a plain `g` would be a type.
pub fn demangled(symbol: &str) -> String {
    match symbol.starts_with('_') {
        true => addr2line::demangle_auto(symbol.into(), None).into_owned(),
        false => symbol.to_owned(),
    }
}
