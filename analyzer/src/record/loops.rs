//! Trying many secrets in one process, through the harness's `vestigia_next` loop.
//!
//! A loop can only show that secrets agree. Passes may differ by themselves, so wherever they
//! differ at all, the secrets are run again by forking.

use std::collections::{HashMap, HashSet};

use vestigia_trace::channel::MAX_JOB_SECRETS;
use vestigia_trace::file::{Loop, Manifest};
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

/// The pass that all passes after the warm-up are equal to, if the loop ran to its end. Later
/// passes that take less of their secret than the `first` did have not tried it.
fn steady_pass<'a>(task: &Task<'_>, outcome: &'a Outcome, first: &Pass) -> Option<&'a Pass> {
    let finished = outcome.failure.is_none()
        && outcome.ending == Ending::Exited(0)
        && outcome.passes.len() == task.secrets.len();
    let steady = outcome
        .passes
        .get(1)
        .filter(|pass| finished && pass.marked > 0 && pass.consumed >= first.consumed)?;
    outcome.passes[1..].iter().all(|pass| pass.digest == steady.digest).then_some(steady)
}

impl Recorder<'_> {
    pub fn run_loops(&mut self, secrets: &[Secret], fixed: &Pass) -> Result<()> {
        let (mut forked, looped): (Vec<Secret>, Vec<Secret>) =
            secrets.iter().partition(|secret| matches!(secret, Secret::Given(_)));
        if looped.len() < MIN_LOOPED {
            return self.fork(secrets);
        }
        // A cached key schedule leaks in the first pass alone, so a few secrets are always forked.
        forked.extend(
            looped.iter().take(2).chain(looped.iter().filter(|secret| **secret == Secret::Ones)),
        );
        let mut done: HashSet<Secret> = forked.iter().copied().collect();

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
                let Some(&Pass { stream: Some(stream), digest, .. }) =
                    steady_pass(task, &outcome, fixed)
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

    /// Finds out why a loop's passes differed. Secrets with equal first passes must have equal later
    /// ones, so putting one such secret for another must change nothing in the loop.
    pub fn examine_later_passes(&mut self) -> Result<()> {
        let Manifest { runs, replays, .. } = &self.manifest;
        let mut streams = HashMap::new();
        if runs.iter().any(|run| *streams.entry(run.secret).or_insert(run.stream) != run.stream) {
            // Two runs of one secret differ, so the loops would too.
            return Ok(());
        }
        // Pins take away the differences that public values make.
        let pinned = replays.first().filter(|replay| replay.failure.is_none());
        let first_passes = pinned.map_or(runs, |replay| &replay.runs);
        let accepted: HashSet<Secret> =
            runs.iter().filter(|run| run.status == 0).map(|run| run.secret).collect();
        let mut by_stream = HashMap::new();
        let stand_ins: HashMap<Secret, Secret> = first_passes
            .iter()
            .filter(|run| accepted.contains(&run.secret))
            .map(|run| (run.secret, *by_stream.entry(run.stream).or_insert(run.secret)))
            .collect();
        let pairs: Vec<[Secret; 2]> = self
            .unsteady
            .iter()
            .filter_map(|secret| Some([*secret, *stand_ins.get(secret)?]))
            .collect();
        if pairs.iter().all(|[secret, stand_in]| secret == stand_in) {
            return Ok(());
        }
        let capture =
            pinned.map(|replay| Task { captures: true, ..Task::of(replay.reference.secret) });
        let captured = self.pool.run(capture.as_slice(), |_, _| false)?;
        let pins = captured.first().map_or(&[][..], |outcome| &outcome.pins);
        for batch in pairs.chunks(MAX_JOB_SECRETS - FIXED_PASSES) {
            let tasks = [0, 1]
                .map(|side| Task { pins, ..loop_over(batch.iter().map(|pair| pair[side]), false) });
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
