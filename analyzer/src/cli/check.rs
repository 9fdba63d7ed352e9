//! `vestigia check`.

use std::process::ExitCode;

use super::inputs;
use super::output::ReportOptions;
use crate::check::check;
use crate::launch::{Harness, Invocation};
use crate::problem::Result;
use crate::report::Report;
use crate::secrets::SecretOptions;
use crate::symbolise::Objects;

#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    invocation: Invocation,
    #[command(flatten)]
    secrets: SecretOptions,
    #[command(flatten)]
    report: ReportOptions,
}

impl Check {
    pub fn run(self) -> Result<ExitCode> {
        let reporter = self.report.load()?;
        reporter.keep(inputs::of_harness(&self.invocation, &self.secrets.specs))?;
        super::limit_threads(self.invocation.options.jobs)?;
        let (harness, objects) = (Harness::new(self.invocation)?, Objects::default());
        reporter.finish(Report::new(check(&harness, &self.secrets, &objects)?, &objects)?)
    }
}
