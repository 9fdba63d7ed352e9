//! Comparing runs, to find the instructions at which they differ.

mod code;
mod cursor;
mod differences;
mod graph;
mod heap;
mod loader;
mod reach;
mod routines;
mod sites;
mod stack;
mod walk;

use std::collections::HashSet;
use std::sync::OnceLock;

use vestigia_trace::file::Run;

pub use self::code::{Code, Instruction, InstructionId};
pub use self::differences::{Difference, Differences};
use self::graph::Joins;
use self::loader::Loader;
pub use self::reach::Reach;
use self::walk::Walk;
use crate::problem::Result;
use crate::symbolise::Objects;
use crate::traces::Traces;

/// Traces with their code, ready for any of their runs to be compared.
pub struct Comparer {
    /// The traces.
    pub traces: Traces,
    /// Their code.
    pub code: Code,
    joins: OnceLock<Result<Joins>>,
}

impl Comparer {
    /// Decodes the code of `traces`.
    pub fn new(traces: Traces, objects: &Objects) -> Result<Self> {
        Ok(Self { code: Code::new(&traces, objects)?, traces, joins: OnceLock::new() })
    }

    /// Compares all of `runs` at once. Witnesses are positions in `runs`.
    pub fn compare_runs(&self, runs: &[&Run]) -> Result<Differences> {
        let mut seen = HashSet::new();
        let distinct: Vec<_> =
            runs.iter().copied().enumerate().filter(|(_, run)| seen.insert(run.stream)).collect();
        if distinct.len() < 2 {
            return Ok(Differences::default());
        }
        Loader::lend(&self.traces, |loader| Walk::new(self, loader, &distinct).run())
    }

    /// Finding these reads every chunk, so it waits until some branch differs.
    fn joins(&self) -> Result<&Joins> {
        // Not `get_or_init`: a rayon thread that waits inside it may take up another comparison
        // that needs it too.
        let joins = match self.joins.get() {
            Some(joins) => joins,
            None => {
                let found = Joins::new(&self.traces, &self.code);
                self.joins.get_or_init(|| found)
            }
        };
        joins.as_ref().map_err(Clone::clone)
    }
}
