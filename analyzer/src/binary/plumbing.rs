//! Telling the code under test from the C library and the marks, which every harness brings along.

use super::{Frame, Objects};
use crate::model::findings::Location;

/// The beginnings of the names of the C library's files, and of valgrind's stand-ins for it.
const C_LIBRARY_OBJECTS: [&str; 6] =
    ["libc.so", "libc-2.", "ld-linux", "ld-musl", "libpthread.so", "vgpreload_"];
/// The beginnings of its functions' names in a static program, after one or more underscores.
const RESERVED_STEMS: [&str; 26] = [
    "IO_",
    "dl_",
    "int_free",
    "int_malloc",
    "int_memalign",
    "int_realloc",
    "itoa",
    "libc_",
    "malloc",
    "memchr",
    "memcmp",
    "memcpy",
    "memmove",
    "mempcpy",
    "memset",
    "mpn_",
    "nl_",
    "nptl_",
    "printf",
    "pthread_",
    "qsort",
    "strchr",
    "strcmp",
    "strlen",
    "tunable",
    "vfprintf",
];
const PLAIN_NAMES: [&str; 10] = [
    "allocate_stack",
    "calloc",
    "free",
    "hack_digit",
    "isatty",
    "malloc",
    "memcpy",
    "memset",
    "sysmalloc",
    "tcgetattr",
];
/// Parts of the paths of a toolchain's own headers and sources.
const RUNTIME_FOLDERS: [&str; 9] = [
    "/usr/include/",
    "-linux-gnu/include/",
    "-linux-gnueabihf/include/",
    "/include/c++/",
    "/lib/gcc/",
    "/lib/gcc-cross/",
    "/lib/clang/",
    "/libgcc/",
    "/lib/rustlib/",
];
/// The C library's functions that divide their caller's operands.
const DIVIDE_FOR_CALLER: [&str; 13] = [
    "div",
    "ldiv",
    "lldiv",
    "imaxdiv",
    "fmod",
    "fmodf",
    "fmodl",
    "remainder",
    "remainderf",
    "remquo",
    "remquof",
    "sqrt",
    "sqrtf",
];

impl Location {
    /// Whether it lies in a file of the C library.
    pub fn is_in_c_library_file(&self) -> bool {
        let name = self.object.as_ref().and_then(|path| path.file_name()?.to_str());
        name.is_some_and(|name| C_LIBRARY_OBJECTS.iter().any(|stem| name.starts_with(stem)))
    }
}

impl Objects {
    /// Whether an instruction is the C library's or a mark's. Those differ between the instruments
    /// by design: valgrind replaces `memcpy`, and each answers a mark in its own way.
    pub fn is_plumbing(&self, at: &Location) -> bool {
        at.is_in_c_library_file()
            || self.file_of(at).is_some_and(|file| {
                file.frames(at.offset).iter().any(|frame| {
                    is_mark(frame) || is_test_runner(frame) || is_static_c_library(frame)
                })
            })
    }

    /// Whether an instruction is in a language's runtime, whose paths depend on how threads happen
    /// to be scheduled.
    pub fn is_scheduling(&self, at: &Location) -> bool {
        self.file_of(at).is_some_and(|file| file.frames(at.offset).iter().any(is_runtime))
    }

    /// Whether a division is the C library's own business, unlike that in `div` or `fmod`, whose
    /// operands are the caller's.
    pub fn is_own_division(&self, at: &Location) -> bool {
        let is_for_caller = self.file_of(at).is_some_and(|file| {
            let function = file.function_range(at.offset);
            let entries = file.symbol_addresses(&DIVIDE_FOR_CALLER);
            function.is_some_and(|function| entries.contains(&function.start))
        });
        !is_for_caller && self.is_plumbing(at)
    }

    /// The first of `places` in each function, for a message that cannot list them all.
    pub fn one_for_each_function<'a>(
        &self,
        places: impl IntoIterator<Item = &'a Location>,
    ) -> Vec<Location> {
        const MOST: usize = 16;
        let mut seen = std::collections::HashSet::new();
        let is_first = |at: &&Location| {
            seen.insert((
                at.object.clone(),
                self.file_of(at).and_then(|file| file.function_range(at.offset)),
            ))
        };
        places.into_iter().filter(is_first).take(MOST).cloned().collect()
    }

    /// The functions that an instruction lies in, innermost first, without those of the marks.
    pub fn scopes(&self, at: &Location) -> Vec<Option<String>> {
        let frames = self.file_of(at).map(|file| file.frames(at.offset)).unwrap_or_default();
        frames.into_iter().skip_while(is_mark).map(|frame| frame.function).collect()
    }

    /// The user's file and line at which a mark was made, given an instruction of that mark.
    pub fn line_of_mark(&self, at: &Location) -> Option<String> {
        let frame =
            self.file_of(at)?.frames(at.offset).into_iter().find(|frame| !is_mark(frame))?;
        Some(format!("{}:{}", frame.file?.rsplit('/').next()?, frame.line?))
    }
}

impl Frame {
    /// Whether it is code of the header, or of the marks for Rust.
    pub fn is_of_marks(&self) -> bool {
        is_mark(self)
    }

    /// Whether it is neither that, nor a toolchain's.
    pub fn is_the_users(&self) -> bool {
        !is_mark(self) && !self.file.as_deref().is_some_and(is_runtime_file)
    }
}

/// Whether a source file is a toolchain's, or the header of the marks.
pub fn is_runtime_file(file: &str) -> bool {
    std::path::Path::new(file).ends_with("vestigia.h")
        || file.starts_with("/rustc/")
        || RUNTIME_FOLDERS.iter().any(|folder| file.contains(folder))
}

fn is_mark(frame: &Frame) -> bool {
    frame.file.as_ref().is_some_and(|file| file.rsplit('/').next() == Some("vestigia.h"))
        || frame.function.as_ref().is_some_and(|name| {
            name.starts_with("vestigia_marks::")
                || name.starts_with("vestigia_") && name.ends_with('_')
        })
}

/// Rust's test runner divides, to print how many seconds the tests took.
fn is_test_runner(frame: &Frame) -> bool {
    frame.function.as_ref().is_some_and(|name| name.starts_with("<test::time::"))
}

/// Rust's standard library, Go's runtime, or the reserved names of a static C or C++ library.
fn is_runtime(frame: &Frame) -> bool {
    let is_named = |starts: &[&str]| {
        frame.function.as_ref().is_some_and(|name| starts.iter().any(|it| name.starts_with(it)))
    };
    is_named(&["std::sys", "std::thread", "std::sync"])
        || super::go::is_of_runtime(frame)
        || frame.file.is_none() && is_named(&["_", "pthread_", "start_thread", "futex", "std::"])
}

impl Frame {
    /// Whether its source is newlib's or picolibc's. Their packages keep the lines.
    pub fn is_in_embedded_c_library(&self) -> bool {
        const FOLDERS: [&str; 5] =
            ["/newlib/libc/", "/libgloss/", "/picolibc/libc/", "/picocrt/", "/../semihost/"];
        self.file.as_ref().is_some_and(|file| FOLDERS.iter().any(|folder| file.contains(folder)))
    }
}

/// A static program's C library has no lines, only names.
fn is_static_c_library(frame: &Frame) -> bool {
    if frame.is_in_embedded_c_library() {
        return true;
    }
    let (None, Some(name)) = (&frame.file, &frame.function) else { return false };
    let (name, bare) = (name.split('.').next().unwrap_or(name), name.trim_start_matches('_'));
    PLAIN_NAMES.contains(&name)
        || name.starts_with('_') && RESERVED_STEMS.iter().any(|stem| bare.starts_with(stem))
}
