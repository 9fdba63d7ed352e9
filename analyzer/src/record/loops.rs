//! Trying many secrets in one process, through the harness's `vestigia_next` loop.
//!
//! A loop can only show that secrets agree. Passes may differ by themselves, so wherever they
//! differ at all, the secrets are run again by forking.

use std::collections::HashSet;

use vestigia_trace::channel::MAX_JOB_SECRETS;
use vestigia_trace::file::{Loop, Manifest, Replay};
use vestigia_trace::secret::Secret;

use super::collect::Pass;
use super::pool::{Outcome, Task};
use super::recorder::Recorder;
use crate::launch::Ending;
use crate::problem::Result;

/// With fewer secrets, a loop saves nothing.
const MIN_LOOPED: usize = 8;
/// `fixed` runs as the warm-up, and before and after the other secrets.
const FIXED_PASSES: usize = 3;
/// How many random secrets are also forked, if the first pass is unlike the later ones.
const FIRST_PASSES: usize = 64;
/// Once forked runs differ, no more than these many are made.
const MAX_CONFIRMED: usize = 1024;

fn loop_over(
    secrets: impl IntoIterator<Item = Secret>,
    stops_at_difference: bool,
) -> Task<'static> {
    let secrets = [Secret::Fixed; 2].into_iter().chain(secrets).chain([Secret::Fixed]).collect();
    Task { secrets, stops_at_difference, ..Task::default() }
}

/// The pass that all passes after the warm-up are equal to, if the loop ran to its end.
fn steady_pass<'a>(task: &Task<'_>, outcome: &'a Outcome) -> Option<&'a Pass> {
    let finished = outcome.failure.is_none()
        && outcome.ending == Ending::Exited(0)
        && outcome.passes.len() == task.secrets.len();
    let steady = outcome.passes.get(1).filter(|pass| finished && pass.marked > 0)?;
    outcome.passes[1..].iter().all(|pass| pass.digest == steady.digest).then_some(steady)
}

impl Recorder<'_> {
    pub fn run_loops(&mut self, secrets: &[Secret], fixed: &Pass) -> Result<()> {
        let (mut forked, looped): (Vec<Secret>, Vec<Secret>) =
            secrets.iter().partition(|secret| matches!(secret, Secret::Given(_)));
        if looped.len() < MIN_LOOPED {
            return self.fork(secrets).map(drop);
        }
        // A cached key schedule leaks in the first pass alone, so a few secrets are always forked.
        forked.extend(
            looped.iter().take(2).chain(looped.iter().filter(|secret| **secret == Secret::Ones)),
        );

        let batch_size = looped.len().div_ceil(2).min(MAX_JOB_SECRETS - FIXED_PASSES);
        let batches: Vec<&[Secret]> = looped
            .chunks(looped.len().div_ceil(looped.len().div_ceil(batch_size).next_multiple_of(2)))
            .collect();
        let mut first_is_unlike = false;
        for (round, batches) in batches.chunks(16).enumerate() {
            let singles = if round == 0 { forked.as_slice() } else { &[] };
            let loops = batches.iter().map(|batch| loop_over(batch.iter().copied(), true));
            let tasks: Vec<_> = loops.chain(singles.iter().copied().map(Task::of)).collect();
            let mut outcomes = self
                .pool
                .run(&tasks, |task, outcome| task.secrets.len() == 1 && outcome.failure.is_some())?
                .into_iter();
            for ((batch, task), outcome) in batches.iter().zip(&tasks).zip(outcomes.by_ref()) {
                let Some(&Pass { stream: Some(stream), digest, .. }) = steady_pass(task, &outcome)
                else {
                    self.unsteady.extend(*batch);
                    continue;
                };
                first_is_unlike |= digest != fixed.digest;
                outcome.passes.iter().for_each(|pass| self.variation.add(pass));
                self.manifest.loops.push(Loop { stream, secrets: batch.to_vec() });
            }
            for (secret, outcome) in singles.iter().zip(outcomes) {
                self.add_run(*secret, outcome)?;
            }
        }

        let mut done: HashSet<Secret> = forked.into_iter().collect();
        if first_is_unlike || !self.unsteady.is_empty() || self.runs_differ() {
            let sample = looped
                .iter()
                .enumerate()
                .filter(|(rank, secret)| *rank < FIRST_PASSES || secret.is_designed());
            self.fork(
                &sample
                    .map(|(_, secret)| *secret)
                    .filter(|secret| done.insert(*secret))
                    .collect::<Vec<_>>(),
            )?;
        }
        self.confirm(&done)
    }

    /// Forks the secrets of the loops whose passes differed.
    fn confirm(&mut self, done: &HashSet<Secret>) -> Result<()> {
        let left: Vec<Secret> =
            self.unsteady.iter().copied().filter(|secret| !done.contains(secret)).collect();
        for (round, batch) in left.chunks(MAX_CONFIRMED).enumerate() {
            if round > 0 && self.runs_differ() {
                self.manifest.observations.secrets_left_out =
                    (left.len() - round * MAX_CONFIRMED) as u64;
                break;
            }
            self.fork(batch)?;
        }
        Ok(())
    }

    /// If no first pass leaks, finds out why the later ones differed. With the public values
    /// pinned, the same loop with `fixed` throughout differs only by what passes do by themselves.
    pub fn examine_later_passes(&mut self) -> Result<()> {
        let Manifest { runs, replays, observations, .. } = &self.manifest;
        let agree =
            |replay: &Replay| replay.runs.windows(2).all(|pair| pair[0].stream == pair[1].stream);
        let is_explained = !self.runs_differ() || !replays.is_empty() && replays.iter().all(agree);
        if self.unsteady.is_empty() || !is_explained {
            return Ok(());
        }
        let failed = runs.iter().filter(|run| run.status != 0).map(|run| &run.secret);
        let rejected: HashSet<&Secret> = failed.chain(&observations.rejected_early).collect();
        let secrets: Vec<Secret> =
            self.unsteady.iter().filter(|secret| !rejected.contains(secret)).copied().collect();
        let capture = Task { captures: true, ..Task::of(Secret::Fixed) };
        let captured =
            if self.runs_differ() { self.pool.run(&[capture], |_, _| false)? } else { Vec::new() };
        let pins = captured.first().map_or(&[][..], |outcome| &outcome.pins);
        for batch in secrets.chunks(MAX_JOB_SECRETS - FIXED_PASSES) {
            let tasks = [batch.to_vec(), vec![Secret::Fixed; batch.len()]]
                .map(|secrets| Task { pins, ..loop_over(secrets, false) });
            let [varied, control] = &self.pool.run(&tasks, |_, _| false)?[..] else { continue };
            let digest =
                |outcome: &Outcome, pass: usize| outcome.passes.get(pass).map(|pass| pass.digest);
            let differing = (0..tasks[0].secrets.len())
                .find(|pass| digest(varied, *pass) != digest(control, *pass));
            if let Some(pass) = differing {
                self.manifest.observations.differs_only_in_loop = Some(tasks[0].secrets[pass]);
                break;
            }
        }
        Ok(())
    }
}
