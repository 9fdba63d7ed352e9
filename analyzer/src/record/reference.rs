//! The two runs of `fixed`, and the rehearsal that the first of them vouches for.

use vestigia_trace::channel::{Notice, Origin};
use vestigia_trace::secret::Secret;

use super::collect::Pass;
use super::pool::{Outcome, Task};
use super::recorder::Recorder;
use super::server::marks_out_of_reach;
use crate::launch::{Ending, no_marks};
use crate::problem::{Problem, Result};

/// One pass lies between two calls of `vestigia_next`.
const MARKS_AROUND_A_PASS: u64 = 2;
/// A longer region is mostly spent running, which a rehearsal does not save.
const REHEARSED_UP_TO_EVENTS: u64 = 2 << 20;

fn fixed_after_rehearsal(rehearsed_marks: u64) -> Task<'static> {
    Task { rehearsed_marks, ..Task::of(Secret::Fixed) }
}

impl Recorder<'_> {
    /// Runs `fixed` twice, and gives the first pass. `None` if a rehearsal changed the run, so that
    /// this QEMU must not be used.
    pub fn run_fixed(&mut self, may_rehearse: bool) -> Result<Option<Pass>> {
        self.pool.start()?;
        // Where a pass ends is known beforehand, so a loop is rehearsed beside the first run.
        let loops = self.pool.noticed(Notice::Loops);
        let marks = if may_rehearse && loops { MARKS_AROUND_A_PASS } else { 0 };
        let tasks = [Task::of(Secret::Fixed), fixed_after_rehearsal(marks)];
        let outcomes = self.pool.run(&tasks, |_, outcome| outcome.failure.is_some())?;
        if let [first, second] = &outcomes[..]
            && !self.accept(second, first.ending, first.passes.first())
        {
            return Ok(None);
        }
        let ending = outcomes.first().map(|first| first.ending);
        let mut fixed = None;
        for outcome in outcomes {
            fixed = fixed.or(self.add_run(Secret::Fixed, outcome)?);
        }
        let (fixed, ending) = fixed.zip(ending).ok_or_else(|| self.nothing_marked())?;
        self.manifest.setup.reads_registers = self.pool.noticed(Notice::ReadsRegisters);
        self.manifest.observations.bytes_marked = fixed.marked;
        self.manifest.observations.bytes_consumed = fixed.consumed;
        self.manifest.observations.marks_in_fixed = fixed.secret_marks.len() as u64;

        let marks = self.pool.quiet_marks();
        if may_rehearse && !loops && marks >= 2 && fixed.events <= REHEARSED_UP_TO_EVENTS {
            let trial = self.pool.run(&[fixed_after_rehearsal(marks)], |_, _| false)?;
            if !trial.iter().all(|trial| self.accept(trial, ending, Some(&fixed))) {
                return Ok(None);
            }
        }
        Ok(Some(fixed))
    }

    /// If the `trial` was forked from a rehearsal, all later runs will be. False if it then differs
    /// from the cold run, which had this `ending` and `pass`.
    fn accept(&mut self, trial: &Outcome, ending: Ending, pass: Option<&Pass>) -> bool {
        self.pool.origin = trial.origin;
        trial.origin == Origin::Cold
            || trial.failure.is_none() && trial.ending == ending && trial.passes.first() == pass
    }

    fn nothing_marked(&self) -> Problem {
        if self.pool.noticed(Notice::OtherThread) || self.pool.noticed(Notice::ChildProcess) {
            marks_out_of_reach()
        } else {
            no_marks()
        }
    }
}
