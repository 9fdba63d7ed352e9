//! Finding a user-mode QEMU.

use std::collections::btree_map::{BTreeMap, Entry};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use vestigia_isa::Isa;

use crate::model::problem::{Problem, Result};
use crate::os::Output;
use crate::os::cleanup::ProcessGroup;

/// A user-mode QEMU for one ISA.
#[derive(Clone, Debug)]
pub struct Qemu {
    /// The program.
    pub path: PathBuf,
    /// Its version, such as `10.0.13`.
    pub version: String,
}

impl Qemu {
    /// How to get a QEMU that loads plugins.
    pub const CURE: &str = "run `vestigia setup`, with --arch ISA for another machine's programs; or name a QEMU that loads plugins with --qemu";

    /// Takes the `given` program or folder. Else it takes the newer of the one that came with
    /// vestigia and the one that `vestigia setup` built, and else the one on `PATH`.
    pub fn find(isa: Isa, given: Option<&Path>) -> Result<Self> {
        let name = format!("qemu-{isa}");
        if let Some(given) = given {
            return Self::at(isa, &if given.is_dir() { given.join(name) } else { given.into() });
        }
        // Of two equal versions the last is taken: the cache's was built for this processor.
        let folders = bundled_folder().into_iter().chain(cache_folder().map(|it| it.join("qemu")));
        let paths = folders.map(|folder| folder.join(&name));
        let tried = paths.filter(|path| path.exists()).map(|path| Self::at(isa, &path));
        let newest = tried.max_by_key(|qemu| qemu.as_ref().map(Self::release).ok());
        newest.unwrap_or_else(|| Self::at(isa, name.as_ref()))
    }

    /// The QEMU that came with this vestigia, if it runs.
    pub fn bundled(isa: Isa) -> Option<Self> {
        Self::at(isa, &bundled_folder()?.join(format!("qemu-{isa}"))).ok()
    }

    /// Asks the program `wanted` what it is.
    pub fn at(isa: Isa, wanted: &Path) -> Result<Self> {
        let name = format!("qemu-{isa}");
        let path = which::which(wanted).map_err(|_| {
            Problem::new(
                format!("cannot find QEMU: there is no program {}", wanted.display()),
                Self::CURE,
            )
        })?;
        let banner = remembered_banner(&path).unwrap_or_default();
        // conda-forge's calls itself qemu-execve-aarch64.
        let is_for_isa =
            |program: &str| program.starts_with("qemu-") && program.ends_with(&format!("-{isa}"));
        match banner.split_whitespace().collect::<Vec<_>>()[..] {
            [program, "version", version, ..] if is_for_isa(program) => {
                Ok(Self { version: version.to_owned(), path })
            }
            _ => Err(Problem::new(
                format!(
                    "{} is not a user-mode QEMU for {isa} that loads plugins: --version says {banner:?}",
                    path.display()
                ),
                format!("it must be a {name}: {}", Self::CURE),
            )),
        }
    }

    /// The first number of its version.
    pub fn major(&self) -> u32 {
        self.version.split('.').next().and_then(|major| major.parse().ok()).unwrap_or(u32::MAX)
    }

    /// Whether it lets plugins read registers.
    pub fn reads_registers(&self) -> bool {
        self.major() >= 9
    }

    /// Whether it lets them write registers too, which answering a client request takes.
    pub fn writes_registers(&self) -> bool {
        self.release() >= [10, 1, 0]
    }

    /// The numbers of its version.
    pub fn release(&self) -> [u32; 3] {
        release(&self.version)
    }

    /// Whether a plugin's reset leaves a lock held, so that the guest's next thread, fork or
    /// crash hangs. The fix is in 7.2.18, 9.2.4 and 10.0.
    pub fn has_reset_bug(&self) -> bool {
        !matches!(self.release(), [7, 2, (18..)] | [9, 2, (4..)] | [(10..), _, _])
    }
}

/// The first three numbers of a version such as `11.1.4+ds`.
pub fn release(version: &str) -> [u32; 3] {
    let mut numbers = version.split(|character: char| !character.is_ascii_digit());
    [(); 3].map(|()| numbers.next().and_then(|digits| digits.parse().ok()).unwrap_or(0))
}

/// Where a release keeps its QEMUs: `libexec/vestigia`, beside the `bin` that holds vestigia.
/// Its owner matters, since that `bin` may be in a folder that others write to, such as /tmp.
fn bundled_folder() -> Option<PathBuf> {
    let program = std::env::current_exe().ok()?;
    let folder = program.parent()?.parent()?.join("libexec/vestigia");
    let owner = folder.metadata().ok()?.uid();
    (is_trusted(owner) || owner == program.metadata().ok()?.uid()).then_some(folder)
}

fn is_trusted(owner: u32) -> bool {
    [0, nix::unistd::geteuid().as_raw()].contains(&owner)
}

/// One check looks for QEMU several times. `setup` may replace the file in between.
fn remembered_banner(program: &Path) -> Option<String> {
    static KNOWN: Mutex<BTreeMap<(PathBuf, SystemTime), String>> = Mutex::new(BTreeMap::new());
    let version = (program.to_owned(), program.metadata().and_then(|it| it.modified()).ok()?);
    match KNOWN.lock().unwrap_or_else(PoisonError::into_inner).entry(version) {
        Entry::Occupied(known) => Some(known.get().clone()),
        Entry::Vacant(unknown) => Some(unknown.insert(banner(program)?).clone()),
    }
}

fn banner(program: &Path) -> Option<String> {
    let mut command = Command::new(program);
    command.arg("--version").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut group = ProcessGroup::spawn(&mut command).ok()?;
    let output = Output::drain(group.child.stdout.take()?).ok()?;
    group.wait(Duration::from_secs(10))?;
    output.last_words().lines().next().map(str::to_owned)
}

/// Where the cache folder is or would be.
pub fn cache_path() -> Option<PathBuf> {
    let variable =
        |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let base = || variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    variable("VESTIGIA_CACHE").or_else(|| Some(base()?.join("vestigia")))
}

/// Where `vestigia setup` keeps the programs that it builds or fetches. `None` if there is no
/// such folder, or if another user could have put a program there.
pub fn cache_folder() -> Option<PathBuf> {
    let folder = cache_path()?;
    let metadata = folder.metadata().ok()?;
    (is_trusted(metadata.uid()) && metadata.mode() & 0o022 == 0).then_some(folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reset_bug_is_known_by_version() {
        let has_bug = |version: &str| {
            Qemu { path: PathBuf::new(), version: version.to_owned() }.has_reset_bug()
        };
        assert!(["6.2.0", "7.2.17", "8.2.2", "9.1.3", "9.2.2", "?"].into_iter().all(has_bug));
        assert!(!["7.2.18", "9.2.4", "10.0.0", "11.1.4"].into_iter().any(has_bug));
    }
}
