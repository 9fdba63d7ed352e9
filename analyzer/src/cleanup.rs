//! Processes and temporary files that go away however vestigia ends, Ctrl-C included.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};

use crate::problem::{Context, Problem, Result};

struct Live {
    groups: Vec<Pid>,
    paths: Vec<PathBuf>,
}

static LIVE: Mutex<Live> = Mutex::new(Live { groups: Vec::new(), paths: Vec::new() });

fn live() -> MutexGuard<'static, Live> {
    LIVE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes the signals that end vestigia clean up first.
pub fn on_signals() -> Result<()> {
    // SIGXFSZ is caught and dropped, so that a file size limit is an ordinary write error.
    let mut signals =
        signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGXFSZ])
            .context(|| "cannot handle signals")?;
    let watch = move || {
        if let Some(signal) = signals.forever().find(|signal| *signal != SIGXFSZ) {
            // The lock is held to the end, so nothing new is started or renamed.
            let live = live();
            live.groups.iter().for_each(|group| kill_and_await(*group));
            live.paths.iter().for_each(|path| remove(path));
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    };
    std::thread::Builder::new().spawn(watch).context(|| "cannot start a thread")?;
    // Orphans of a harness become our children, so that we can wait for them to be gone.
    nix::sys::prctl::set_child_subreaper(true).context(|| "cannot adopt orphaned processes")
}

fn kill_and_await(group: Pid) {
    let _ = killpg(group, Signal::SIGKILL);
    while waitid(Id::PGid(group), WaitPidFlag::WEXITED).is_ok() {}
}

fn remove(path: &Path) {
    let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
}

/// A child in a process group of its own. Dropping it kills the whole group.
pub struct ProcessGroup {
    /// The group's leader, for its pipes. Wait through the group, never through this.
    pub child: Child,
    leader: Pid,
}

impl ProcessGroup {
    /// Starts `command`.
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let mut live = live();
        let child = command.process_group(0).spawn()?;
        let leader = Pid::from_raw(child.id() as i32);
        live.groups.push(leader);
        Ok(Self { child, leader })
    }

    /// The leader's status, if it has ended. It is left unreaped, so that the group's id
    /// cannot pass to a stranger before the group is killed.
    pub fn status(&self) -> Option<ExitStatus> {
        use std::os::unix::process::ExitStatusExt;
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        match waitid(Id::Pid(self.leader), flags) {
            Ok(WaitStatus::Exited(_, code)) => Some(ExitStatus::from_raw(code << 8)),
            Ok(WaitStatus::Signaled(_, signal, _)) => Some(ExitStatus::from_raw(signal as i32)),
            Ok(_) => None,
            // A real-time signal, which `nix` cannot name, or a leader that is already reaped.
            Err(_) => Some(ExitStatus::from_raw(Signal::SIGKILL as i32)),
        }
    }

    /// Waits for the leader. `None` means that it outlasted `timeout`.
    pub fn wait(&self, timeout: Duration) -> Option<ExitStatus> {
        let start = Instant::now();
        loop {
            let (status, waited) = (self.status(), start.elapsed());
            if status.is_some() || waited >= timeout {
                return status;
            }
            std::thread::sleep(
                (waited / 64).clamp(Duration::from_micros(500), Duration::from_millis(50)),
            );
        }
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        let mut live = live();
        kill_and_await(self.leader);
        live.groups.retain(|group| *group != self.leader);
    }
}

/// A path that is removed on drop.
#[derive(Debug)]
pub struct Temporary(PathBuf);

impl Temporary {
    /// A new folder that only this user can enter.
    pub fn folder() -> Result<Self> {
        let mut live = live();
        let folder = tempfile::Builder::new()
            .prefix("vestigia-")
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir()
            .map_err(|error| {
                Problem::new(
                    format!("cannot make a temporary folder: {error}"),
                    "set TMPDIR to a folder that you can write to",
                )
            })?
            .keep();
        live.paths.push(folder.clone());
        Ok(Self(folder))
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let mut live = live();
        remove(&self.0);
        live.paths.retain(|path| *path != self.0);
    }
}

/// A file that replaces its destination only once it is whole.
#[derive(Debug)]
pub struct Draft {
    /// The file to write.
    pub file: File,
    temporary: Temporary,
    destination: PathBuf,
}

impl Draft {
    /// Starts a file beside `destination`, with these permissions less the umask.
    pub fn new(destination: &Path, mode: u32) -> Result<Self> {
        // Write through a symbolic link, as a shell's redirection would.
        let target = fs::canonicalize(destination).unwrap_or_else(|_| destination.to_owned());
        if target.exists() && !target.is_file() {
            return Err(cannot_write(destination, "it is not a regular file"));
        }
        let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty());
        let mut live = live();
        let (file, path) = tempfile::Builder::new()
            .prefix(".vestigia-")
            .permissions(fs::Permissions::from_mode(mode))
            .tempfile_in(folder.unwrap_or(Path::new(".")))
            .and_then(|file| Ok(file.keep()?))
            .map_err(|error| cannot_write(destination, error.kind()))?;
        live.paths.push(path.clone());
        Ok(Self { file, temporary: Temporary(path), destination: target })
    }

    /// Renames the drafts to their destinations, with no signal or other vestigia in between.
    pub fn publish(drafts: &[Self]) -> Result<()> {
        let folder = drafts.first().and_then(|draft| draft.temporary.path().parent());
        // Some file systems cannot lock a folder; each rename is atomic all the same.
        let _folder_lock = folder.and_then(|folder| File::open(folder).ok()).and_then(|folder| {
            nix::fcntl::Flock::lock(folder, nix::fcntl::FlockArg::LockExclusive).ok()
        });
        let _live = live();
        drafts.iter().try_for_each(|draft| {
            fs::rename(draft.temporary.path(), &draft.destination)
                .map_err(|error| cannot_write(&draft.destination, error))
        })
    }
}

/// Writes a whole file by rename. A device or pipe, such as `/dev/stdout`, is written in place.
pub fn write_file(destination: &Path, bytes: &[u8]) -> Result<()> {
    if destination.exists() && !destination.is_file() {
        return fs::write(destination, bytes).map_err(|error| cannot_write(destination, error));
    }
    let mut draft = Draft::new(destination, 0o666)?;
    io::Write::write_all(&mut draft.file, bytes)
        .map_err(|error| cannot_write(destination, error))?;
    Draft::publish(&[draft])
}

/// The problem of a failed write.
pub fn cannot_write(destination: &Path, error: impl std::fmt::Display) -> Problem {
    Problem::new(
        format!("cannot write {}: {error}", destination.display()),
        "check that the folder exists, is writable and has room, or name another file",
    )
}
