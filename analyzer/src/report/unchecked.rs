//! The names in `unchecked`, and `--require`.

use std::collections::BTreeSet;

use super::{Report, Unchecked};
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
    "load-masks",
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

/// Without traces, nothing tells whether these went unchecked.
const NEED_TRACES: [&str; 3] = ["cache-operations", "diff", "prefetch"];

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
            name_if_its_instrument_is_absent(report, name);
            if is_unchecked(report, name) {
                let detail = report.unchecked_details.get(*name).map(|gap| gap.detail.clone());
                let cause = format!("`{name}` is required, but went unchecked");
                if !report.doubts.iter().any(|doubt| doubt.problem.cause == cause) {
                    report.doubt(Problem::new(cause, detail.unwrap_or_default()));
                }
            }
        }
    }
}

fn is_unchecked(report: &Report, name: &str) -> bool {
    report.unchecked.iter().any(|unchecked| unchecked == name)
}

/// A command with one instrument does not list what only the other could tell, unless it is required.
fn name_if_its_instrument_is_absent(report: &mut Report, name: &str) {
    let versions = &report.provenance.versions;
    let has_traces = report.provenance.instructions_traced.is_some();
    let absent = match name {
        _ if versions.is_empty() || is_unchecked(report, name) => return,
        "taint" if has_traces && !versions.contains_key("valgrind") => "memcheck",
        _ if NEED_TRACES.contains(&name) && (!has_traces || is_unchecked(report, "diff")) => {
            "traces"
        }
        _ => return,
    };
    let detail =
        format!("This takes {absent}, which did not run. vestigia check runs both instruments.");
    report.unchecked_details.insert(name.to_owned(), Unchecked { detail, at: Vec::new() });
    report.unchecked.push(name.to_owned());
    report.unchecked.sort();
}
