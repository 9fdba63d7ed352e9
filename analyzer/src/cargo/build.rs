//! Running cargo.

use std::collections::BTreeSet;
use std::env;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde::Deserialize;

use super::Selection;
use crate::cleanup::{ProcessGroup, Temporary};
use crate::isa::Isa;
use crate::problem::{Context, Problem, Result};

/// Whatever the profile says, the executable itself must hold the lines and the symbols.
/// `limited` is the line tables with each function's path, which `line-tables-only` leaves out.
const PROFILE_SETTINGS: [&str; 3] = ["debug='limited'", "strip=false", "split-debuginfo='off'"];

/// What to build, and how.
#[derive(Clone, Debug, Default)]
pub struct Build {
    /// The manifest, the programs, the target and the target folder.
    pub selection: Selection,
    /// More flags for rustc, for every crate that goes into the programs.
    pub rustflags: Vec<String>,
    /// Whether cargo writes to our standard error. If not, a failure's cause holds its words.
    pub is_shown: bool,
}

#[derive(Deserialize)]
struct Metadata {
    target_directory: PathBuf,
}

/// Cargo's message on an executable that it has built.
#[derive(Deserialize)]
struct Artifact {
    executable: PathBuf,
    target: Target,
    profile: Profile,
}

#[derive(Deserialize)]
struct Target {
    name: String,
    kind: Vec<String>,
}

#[derive(Deserialize)]
struct Profile {
    test: bool,
}

/// Builds the selection, with line tables, and gives its executables: at least one, sorted.
pub fn build(build: &Build) -> Result<Vec<PathBuf>> {
    let selection = &build.selection;
    // `cargo build --lib` would build the library, and not its tests.
    let mut command = cargo(if selection.lib { &["test", "--no-run"] } else { &["build"] });
    command.args(selection.build_flags()).arg("--message-format=json-render-diagnostics");
    command.arg("--target-dir").arg(build.target_folder()?);
    for setting in PROFILE_SETTINGS {
        command.arg(format!("--config=profile.{}.{setting}", selection.profile()));
    }
    command.args(selection.target.as_deref().and_then(default_linker));
    add_rustflags(&mut command, &build.rustflags);

    let messages = build.run(command)?;
    let artifacts = messages.lines().filter_map(|line| serde_json::from_str::<Artifact>(line).ok());
    let wanted = artifacts.filter(|Artifact { target, profile, .. }| {
        profile.test || target.kind != ["bin"] || selection.wants_binary(&target.name)
    });
    let executables: BTreeSet<PathBuf> = wanted.map(|artifact| artifact.executable).collect();
    if executables.is_empty() {
        return Err(Problem::new(
            "cargo built no program, so there is nothing to check",
            "put the harness in examples/NAME.rs, and pass --example NAME; or choose --bin or --test",
        ));
    }
    Ok(executables.into_iter().collect())
}

impl Build {
    /// By default a folder of our own: the user's release build stays as they made it.
    fn target_folder(&self) -> Result<PathBuf> {
        if let Some(folder) = &self.selection.target_dir {
            return Ok(folder.clone());
        }
        let metadata = self.run(cargo(&["metadata", "--no-deps", "--format-version=1"]))?;
        let Metadata { target_directory } =
            serde_json::from_str(&metadata).context(|| "cannot read cargo's metadata")?;
        Ok(target_directory.join("vestigia"))
    }

    /// Gives cargo's standard output. The user's `--config` comes last, and so prevails.
    fn run(&self, mut command: Command) -> Result<String> {
        // Files and not pipes, which a compiler cache's daemon would hold open.
        let folder = Temporary::folder()?;
        let create = |name| File::create(folder.path().join(name)).context(|| "cannot make a file");
        let read = |name| {
            let bytes =
                fs::read(folder.path().join(name)).context(|| "cannot read cargo's output")?;
            Ok(String::from_utf8_lossy(&bytes).into_owned())
        };
        command.args(self.selection.general_flags()).stdin(Stdio::null()).stdout(create("out")?);
        if !self.is_shown {
            command.arg("--color=never").stderr(create("err")?);
        }
        let group = ProcessGroup::spawn(&mut command).map_err(|error| {
            Problem::new(
                format!("cannot start cargo: {error}"),
                "install Rust, and put cargo on PATH",
            )
        })?;
        if group.wait(Duration::MAX).is_some_and(|status| status.success()) {
            return read("out");
        }
        Err(if self.is_shown {
            Problem::new("cargo failed, so nothing was checked", "its own errors are above")
        } else {
            Problem::new(format!("cargo failed:\n{}", read("err")?.trim_end()), "")
        })
    }
}

fn cargo(words: &[&str]) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.args(words);
    command
}

/// Names the GNU cross compiler as the linker of a foreign target, which rustc would link with
/// the host's. A `cfg` key yields to the user's own `target.TRIPLE.linker`.
fn default_linker(target: &str) -> Option<String> {
    let isa = Isa::ALL.into_iter().find(|isa| match isa {
        Isa::Arm => {
            (target.starts_with("arm") || target.starts_with("thumb")) && target.ends_with("hf")
        }
        _ => target.starts_with(isa.name()),
    })?;
    let linker = format!("{}-gcc", isa.triple());
    (Some(isa) != Isa::host() && target.contains("-linux-") && which::which(&linker).is_ok())
        .then(|| format!("--config=target.'cfg(target_arch=\"{isa}\")'.linker='{linker}'"))
}

/// Cargo takes its rustflags from the first of several sources that is set, so ours join that one.
fn add_rustflags(command: &mut Command, flags: &[String]) {
    const ENCODED: &str = "CARGO_ENCODED_RUSTFLAGS";
    const SEPARATOR: &str = "\x1f";
    if flags.is_empty() {
        return;
    }
    let plain = || {
        env::var("RUSTFLAGS")
            .map(|flags| flags.split_whitespace().collect::<Vec<_>>().join(SEPARATOR))
    };
    if let Ok(inherited) = env::var(ENCODED).or_else(|_| plain()) {
        let inherited = Some(inherited).filter(|flags| !flags.is_empty());
        command.env(ENCODED, [inherited.as_slice(), flags].concat().join(SEPARATOR));
    } else {
        let list = toml::Value::from(flags.to_vec());
        command.arg(format!("--config=target.'cfg(all())'.rustflags={list}"));
    }
}
