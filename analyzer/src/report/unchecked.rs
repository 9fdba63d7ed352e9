//! The names in `unchecked`, and `--require`.

use std::collections::BTreeSet;

use super::Report;
use crate::problem::{Problem, Result};

/// Every name that an instrument may put in `unchecked`.
pub const UNCHECKED_NAMES: &[&str] = &[
    "cache-operations",
    "child-processes",
    "cpu-features",
    "diff",
    "division",
    "hidden-accesses",
    "invalid-memory",
    "lost-taint",
    "marks",
    "nondeterminism",
    "prefetch",
    "randomness",
    "syscall-buffers",
    "taint",
    "threads",
    "uninitialised",
    "unvaried-mark",
    "xsave",
];

/// What must have been checked for a verdict of `clean`.
#[derive(Clone, Debug, Default)]
pub struct Requirements(BTreeSet<&'static str>);

impl Requirements {
    /// Requires `name`. A mistyped name is an error, since it would require nothing.
    pub fn add(&mut self, name: &str) -> Result<()> {
        let known = UNCHECKED_NAMES.iter().find(|known| known.eq_ignore_ascii_case(name.trim()));
        self.0.insert(known.ok_or_else(|| {
            Problem::new(
                format!("cannot require `{name}`: nothing is ever unchecked by that name"),
                format!("the names are {}", UNCHECKED_NAMES.join(", ")),
            )
        })?);
        Ok(())
    }

    /// Adds a doubt for each requirement that the report does not meet.
    pub fn apply(&self, report: &mut Report) {
        for name in &self.0 {
            if report.unchecked.iter().any(|unchecked| unchecked == name) {
                let detail = report.unchecked_details.get(*name).map(|gap| gap.detail.clone());
                let cause = format!("`{name}` is required, but went unchecked");
                if !report.doubts.iter().any(|doubt| doubt.problem.cause == cause) {
                    report.doubt(Problem::new(cause, detail.unwrap_or_default()));
                }
            }
        }
    }
}
