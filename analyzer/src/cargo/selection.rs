//! Which of a crate's programs to build, in cargo's own words.

use std::ffi::OsString;
use std::path::PathBuf;

/// The flags that are passed on to cargo.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Passed on to cargo")]
pub struct Selection {
    /// Check this example. Repeatable
    #[arg(long, value_name = "NAME")]
    pub example: Vec<String>,
    /// Check every example
    #[arg(long)]
    pub examples: bool,
    /// Check this binary. Repeatable
    #[arg(long, value_name = "NAME")]
    pub bin: Vec<String>,
    /// Check every binary, which is the default
    #[arg(long)]
    pub bins: bool,
    /// Check each test in this file of tests. Repeatable
    #[arg(long, value_name = "NAME")]
    pub test: Vec<String>,
    /// Check every test
    #[arg(long)]
    pub tests: bool,
    /// Check the library's unit tests
    #[arg(long, conflicts_with_all = ["example", "examples", "bin", "bins"])]
    pub lib: bool,
    /// The package to build. Repeatable
    #[arg(short, long, value_name = "SPEC")]
    pub package: Vec<String>,
    /// Build every package of the workspace
    #[arg(long)]
    pub workspace: bool,
    /// Leave this package out of --workspace. Repeatable
    #[arg(long, value_name = "SPEC")]
    pub exclude: Vec<String>,
    /// The features to turn on, with commas or spaces between
    #[arg(short = 'F', long, value_name = "FEATURES")]
    pub features: Vec<String>,
    /// Turn on every feature
    #[arg(long)]
    pub all_features: bool,
    /// Leave the default features off
    #[arg(long)]
    pub no_default_features: bool,
    /// Build for this target, such as aarch64-unknown-linux-gnu
    #[arg(long, value_name = "TRIPLE")]
    pub target: Option<String>,
    /// Build with this profile [default: release]
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,
    /// The default, accepted out of habit
    #[arg(short, long, hide = true, conflicts_with = "profile")]
    pub release: bool,
    /// Where to build [default: vestigia, in cargo's target folder]
    #[arg(long, value_name = "DIR")]
    pub target_dir: Option<PathBuf>,
    /// The crate's Cargo.toml
    #[arg(long, value_name = "PATH")]
    pub manifest_path: Option<PathBuf>,
    /// Set a value of cargo's configuration, such as profile.release.opt-level=2. Repeatable
    #[arg(long, value_name = "KEY=VALUE")]
    pub config: Vec<String>,
    /// Fail if Cargo.lock would change
    #[arg(long)]
    pub locked: bool,
    /// Use no network
    #[arg(long)]
    pub offline: bool,
    /// Both --locked and --offline
    #[arg(long)]
    pub frozen: bool,
}

impl Selection {
    /// The profile to build with.
    pub(super) fn profile(&self) -> &str {
        self.profile.as_deref().unwrap_or("release")
    }

    /// The flags that every cargo command takes.
    pub(super) fn general_flags(&self) -> Vec<OsString> {
        let switches =
            [("locked", self.locked), ("offline", self.offline), ("frozen", self.frozen)];
        let mut flags = flags(&switches, &[("config", &self.config)]);
        if let Some(path) = &self.manifest_path {
            flags.extend(["--manifest-path".into(), path.into()]);
        }
        flags
    }

    /// The flags that say what to build.
    pub(super) fn build_flags(&self) -> Vec<OsString> {
        let switches = [
            ("examples", self.examples),
            ("bins", self.bins),
            ("tests", self.tests),
            ("lib", self.lib),
            ("workspace", self.workspace),
            ("all-features", self.all_features),
            ("no-default-features", self.no_default_features),
        ];
        let lists: [(&str, &[String]); 8] = [
            ("example", &self.example),
            ("bin", &self.bin),
            ("test", &self.test),
            ("package", &self.package),
            ("exclude", &self.exclude),
            ("features", &self.features),
            ("target", self.target.as_slice()),
            ("profile", &[self.profile().to_owned()]),
        ];
        flags(&switches, &lists)
    }

    /// Whether the binary `name` was asked for. Cargo also builds all binaries for tests to call.
    pub(super) fn wants_binary(&self, name: &str) -> bool {
        let has_tests = self.tests || self.lib || !self.test.is_empty();
        let may_match = |pattern: &String| pattern == name || pattern.contains(['*', '?', '[']);
        !has_tests || self.bins || self.bin.iter().any(may_match)
    }
}

fn flags(switches: &[(&str, bool)], lists: &[(&str, &[String])]) -> Vec<OsString> {
    let switches = switches.iter().filter(|(_, is_on)| *is_on).map(|(name, _)| format!("--{name}"));
    let values = lists
        .iter()
        .flat_map(|(name, values)| values.iter().map(move |value| format!("--{name}={value}")));
    switches.chain(values).map(OsString::from).collect()
}
