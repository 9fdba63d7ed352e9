//! Running the tests of a test executable one to a process.
//!
//! Run together, they would share one audited region, one secret and one loop.

use std::ffi::OsString;
use std::fs::{self, File};
use std::process::{Command, Stdio};

use crate::cleanup::{ProcessGroup, Temporary};
use crate::isa::Isa;
use crate::launch::{Harness, Qemu};
use crate::problem::{Context, Problem, Result};

/// Whether the program's `main` is Rust's test runner. With `harness = false`, a test has its own.
pub fn is_runner(harness: &Harness) -> Result<bool> {
    let bytes = fs::read(&harness.program)
        .context(|| format!("cannot read {}", harness.program.display()))?;
    Ok(memchr::memmem::find(&bytes, b"RUST_TEST_THREADS").is_some())
}

/// For each test that the harness's arguments choose, its name and a harness that runs it alone.
pub fn split(harness: &Harness) -> Result<Vec<(String, Harness)>> {
    const IGNORED: &str = "--include-ignored";
    let wants_ignored =
        harness.arguments().iter().any(|word| word == "--ignored" || word == IGNORED);
    let alone = |name: &str| {
        let mut alone = harness.clone();
        alone.command.truncate(1);
        alone
            .command
            .extend([name, "--exact", "--test-threads=1", "--nocapture"].map(OsString::from));
        alone.command.extend(wants_ignored.then(|| IGNORED.into()));
        (name.to_owned(), alone)
    };
    Ok(list(harness)?.lines().filter_map(|line| line.strip_suffix(": test")).map(alone).collect())
}

fn list(harness: &Harness) -> Result<String> {
    let mut command = Command::new(&harness.program);
    if Some(harness.isa) != Isa::host() {
        command = Command::new(Qemu::find(harness.isa, harness.options.qemu.as_deref())?.path);
        command.args(harness.sysroot.iter().flat_map(|root| ["-L".as_ref(), root.as_os_str()]));
        command.arg(&harness.program);
    }
    let action = || format!("cannot list the tests of {}", harness.program.display());
    let folder = Temporary::folder()?;
    let path = folder.path().join("tests");
    let file = File::create(&path).context(action)?;
    command.arg("--list").args(harness.arguments()).env_clear().envs(&harness.environment);
    command.stdin(Stdio::null()).stdout(file.try_clone().context(action)?).stderr(file);
    let status = ProcessGroup::spawn(&mut command).context(action)?.wait(harness.timeout);
    let output = String::from_utf8_lossy(&fs::read(&path).context(action)?).into_owned();
    if !status.is_some_and(|status| status.success()) {
        return Err(Problem::new(
            format!("{}: {}", action(), output.trim_end()),
            "after --, give what cargo test would take: parts of names, --exact, --skip or --ignored",
        ));
    }
    Ok(output)
}
