//! The options and the last step that all reporting commands share.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use crate::cleanup::{Draft, write_file};
use crate::problem::{Problem, Result, tell};
use crate::render::{self, Style};
use crate::report::{Report, Requirements, Verdict};

/// A form of the report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For people
    #[default]
    Text,
    /// For scripts
    Json,
}

/// The options of every command that reports.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "The report")]
pub struct ReportOptions {
    /// The form of the report
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub format: Format,
    /// Write the report to this file, not to standard output
    #[arg(short, long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Show every site and caller in the text report, however many
    #[arg(short, long)]
    pub verbose: bool,
    /// Never say clean while NAME, such as division, is unchecked. Repeatable
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub require: Vec<String>,
}

/// Report options that have been checked.
pub struct Reporter {
    options: ReportOptions,
    requirements: Requirements,
}

impl ReportOptions {
    /// Checks all that can be checked before the slow work.
    pub fn load(&self) -> Result<Reporter> {
        let mut requirements = Requirements::default();
        self.require.iter().try_for_each(|name| requirements.add(name))?;
        // A device or a pipe cannot be tried without being used.
        if let Some(out) = &self.out
            && (!out.exists() || out.is_file() || out.is_dir())
        {
            Draft::new(out, 0o666)?;
        }
        Ok(Reporter { options: self.clone(), requirements })
    }
}

impl Reporter {
    /// Applies the user's terms to the report, writes it, and gives the exit code.
    pub fn finish(&self, mut report: Report) -> Result<ExitCode> {
        report.judge();
        self.requirements.apply(&mut report);
        report.warnings.iter().for_each(|warning| tell("warning", warning));
        let rendered = match self.options.format {
            Format::Text => render::text::render(&report, &self.style()),
            Format::Json => render::json::render(&report)?,
        };
        self.write(&rendered)?;
        self.tell_doubts(report.verdict, report.doubts.iter().map(|doubt| &doubt.problem));
        Ok(ExitCode::from(report.verdict.exit_code()))
    }

    fn is_on_terminal(&self) -> bool {
        self.options.out.is_none() && io::stdout().is_terminal()
    }

    fn style(&self) -> Style {
        let is_declined = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        Style {
            colour: self.is_on_terminal() && !is_declined,
            verbose: self.options.verbose,
            folder: std::env::current_dir().unwrap_or_default(),
        }
    }

    fn write(&self, rendered: &str) -> Result<()> {
        match &self.options.out {
            Some(out) => write_file(out, rendered.as_bytes()),
            None => print(rendered),
        }
    }

    fn tell_doubts<'a>(&self, verdict: Verdict, doubts: impl Iterator<Item = &'a Problem>) {
        // On one terminal, the text report has just said the same.
        let is_shown = self.options.format == Format::Text && self.is_on_terminal();
        if !(is_shown && io::stderr().is_terminal()) {
            let level = if verdict == Verdict::Leak { "warning" } else { "inconclusive" };
            doubts.for_each(|problem| tell(level, problem));
        }
    }
}

/// Writes to standard output. A reader that has left, such as `head`, is no error.
pub fn print(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Problem::new(
            format!("cannot write to standard output: {error}"),
            "make room there, or redirect it elsewhere",
        )),
        _ => Ok(()),
    }
}
