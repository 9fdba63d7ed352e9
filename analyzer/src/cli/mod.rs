//! The command line: one module for each subcommand.

mod cargo;
pub mod output;
mod read;
mod run;
mod time;

use std::process::ExitCode;

use clap::Parser;

use crate::problem::{Result, tell};

/// The exit code of an error, and of the verdict `inconclusive`.
const INCONCLUSIVE: u8 = 2;

/// A constant-time checker for cryptographic binaries
#[derive(Parser)]
#[command(
    name = "vestigia",
    version,
    after_help = "Exit codes: 0 clean, 1 leak, 2 inconclusive or an error."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run a harness under memcheck, and report what its secrets taint
    Run(run::Run),
    /// Report on XML that memcheck wrote
    Read(read::Read),
    /// Test on real hardware whether a harness's time depends on its secret
    Time(time::Time),
    /// Build a Rust crate's example, binary or tests, and check them
    Cargo(Box<cargo::Cargo>),
}

impl Command {
    fn run(self) -> Result<ExitCode> {
        match self {
            Self::Run(command) => command.run(),
            Self::Read(command) => command.run(),
            Self::Time(command) => command.run(),
            Self::Cargo(command) => command.run(),
        }
    }
}

/// Runs the command that the process was given.
pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    crate::cleanup::on_signals().and_then(|()| arguments.command.run()).unwrap_or_else(|problem| {
        tell("error", problem);
        ExitCode::from(INCONCLUSIVE)
    })
}
