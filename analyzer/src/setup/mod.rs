//! Filling the cache folder with the programs that the instruments run.
//!
//! `qemu` knows what the cache holds and lacks. It gets an archive from `source`, and has
//! `compile` build it in a temporary folder. A program enters the cache by a rename, once it has
//! loaded the plugin, and a lock keeps two setups apart.

mod compile;
mod mirror;
mod packages;
mod qemu;
mod source;
mod step;
mod system;
mod valgrind;

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{Flock, FlockArg};

pub use self::source::Source;
use crate::harness::{cache_folder, cache_path};
use crate::model::problem::{Context, Problem, Result};
use crate::os::cleanup::cannot_write;
use crate::os::tell;
use vestigia_isa::Isa;

/// What the user asked for.
pub struct Request {
    /// The instruction sets of the harnesses.
    pub isas: Vec<Isa>,
    /// Where QEMU's source is, if the user said.
    pub source: Option<Source>,
    /// Whether to replace what is there already.
    pub force: bool,
    /// Whether the QEMUs must run on processors that are older than this one.
    pub portable: bool,
    /// Whether the system's package manager may be run as root.
    pub may_install: bool,
    /// The one part to get, if not both.
    pub only: Option<Part>,
}

/// A part of the setup.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// The QEMUs.
    Qemu,
    /// This machine's valgrind, and the one for aarch64 that runs under QEMU.
    Valgrind,
}

impl Request {
    fn wants(&self, part: Part) -> bool {
        self.only.is_none_or(|only| only == part)
    }
}

/// Gets what is missing.
pub fn run(request: &Request) -> Result<()> {
    let cache = cache_path().ok_or_else(|| {
        Problem::new("there is no home folder for the cache", "name a folder in VESTIGIA_CACHE")
    })?;
    let cache = std::path::absolute(cache).context(|| "cannot find the cache folder")?;
    if cache.exists() {
        trust(&cache)?;
    }
    let builds = qemu::Plan::new(request, &cache).is_some();
    let fetches = valgrind::is_wanted(request, &cache);

    let mut needs = if builds { packages::to_build(request.source.as_ref()) } else { Vec::new() };
    if request.wants(Part::Valgrind) && Isa::host().is_some_and(Isa::has_memcheck) {
        needs.push(&packages::VALGRIND);
    }
    packages::require(&needs, request.may_install)?;

    // With nothing to do, a cache that is read-only or absent will serve.
    let _lock = (builds || fetches).then(|| lock(&cache)).transpose()?;
    // Another setup may have done the work while this one waited.
    if let Some(plan) = qemu::Plan::new(request, &cache) {
        plan.carry_out()?;
    }
    if request.wants(Part::Qemu) {
        qemu::report(&request.isas)?;
    }
    if valgrind::is_wanted(request, &cache) {
        match valgrind::fetch(&cache) {
            Err(problem) if request.wants(Part::Qemu) => {
                tell("warning", format!("there is no valgrind for aarch64: {problem}"))
            }
            outcome => outcome?,
        }
    }
    Ok(())
}

fn trust(cache: &Path) -> Result<PathBuf> {
    cache_folder().filter(|folder| folder.is_dir()).ok_or_else(|| {
        Problem::new(
            format!("the cache {} is not a folder that only you can write to", cache.display()),
            "vestigia runs the programs in it: chmod go-w it, or name another in VESTIGIA_CACHE",
        )
    })
}

/// Makes the cache folder, and waits until no other setup is at work in it.
fn lock(cache: &Path) -> Result<Flock<File>> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(cache);
    made.map_err(|error| cannot_write(cache, error))?;
    let path = trust(cache)?.join("setup.lock");
    let file = File::create(&path).map_err(|error| cannot_write(&path, error))?;
    let locked = match Flock::lock(file, FlockArg::LockExclusiveNonblock) {
        Err((file, Errno::EWOULDBLOCK)) => {
            say("waiting for another vestigia setup");
            Flock::lock(file, FlockArg::LockExclusive)
        }
        locked => locked,
    };
    locked.map_err(|(_, error)| error).context(|| format!("cannot lock {}", path.display()))
}

fn say(message: impl std::fmt::Display) {
    tell("setup", message);
}
