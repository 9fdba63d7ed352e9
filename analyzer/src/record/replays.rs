//! Pin and replay: running the secrets again with one run's public values, so that what still
//! differs cannot be blamed on those values.

use std::collections::{BTreeMap, BTreeSet};

use vestigia_trace::file::{Replay, Run};
use vestigia_trace::secret::Secret;

use super::pool::{Outcome, Task};
use super::recorder::{Recorder, run_of};
use crate::compare::Comparer;
use crate::launch::Ending;
use crate::problem::Result;

/// The references against which the first `MAX_RUNS` secrets are all replayed.
const MAIN_REFERENCES: usize = 4;
/// With those that witness a site, against which the witnesses are replayed.
const WITNESS_REFERENCES: usize = 24;
/// Every other public value of so many runs is a reference for two secrets, since a site may
/// leak under a few values alone.
const MAX_RUNS: usize = 256;

impl Recorder<'_> {
    pub fn run_replays(&mut self, comparer: &Comparer) -> Result<()> {
        let runs = comparer.traces.first_runs();
        let differences = comparer.compare_runs(&runs)?;
        let late = differences.sites.values().filter(|site| !site.before_public);
        let witnesses: Vec<[&Run; 2]> =
            late.map(|site| site.witness.map(|member| runs[member])).collect();
        let witnessing: BTreeSet<Secret> =
            witnesses.iter().flatten().map(|run| run.secret).collect();
        let is_sampled = |(rank, run): &(usize, &Run)| {
            *rank < MAX_RUNS || run.secret.is_designed() || witnessing.contains(&run.secret)
        };
        let runs: Vec<&Run> =
            runs.iter().copied().enumerate().filter(is_sampled).map(|(_, run)| run).collect();
        let references = choose_references(&runs, &witnesses);
        // With one public value, a replay is the run itself.
        if witnesses.is_empty() || references.len() < 2 {
            return Ok(());
        }
        let sample = |rank: usize, reference: &Run| -> Vec<&Run> {
            let others = runs.iter().copied().filter(|run| run.secret != reference.secret);
            if rank < MAIN_REFERENCES {
                return others.collect();
            }
            let is_witness = |run: &Run| {
                rank < WITNESS_REFERENCES
                    && witnessing.contains(&reference.secret)
                    && witnessing.contains(&run.secret)
            };
            let picks = [rank, rank + runs.len() / 2].map(|pick| pick % (runs.len() - 1));
            others
                .enumerate()
                .filter(|(number, run)| picks.contains(number) || is_witness(run))
                .map(|(_, run)| run)
                .collect()
        };
        let sets: Vec<_> = references
            .into_iter()
            .enumerate()
            .map(|(rank, reference)| (reference, sample(rank, reference)))
            .collect();
        // In batches, so that memory does not hold every reference's public values.
        sets.chunks(16).try_for_each(|sets| self.replay(sets))
    }

    /// Replays each list of runs with the public values of its reference.
    fn replay(&mut self, sets: &[(&Run, Vec<&Run>)]) -> Result<()> {
        let captures: Vec<_> = sets
            .iter()
            .map(|(reference, _)| Task { captures: true, ..Task::of(reference.secret) })
            .collect();
        let captured = self.pool.run(&captures, |_, _| false)?;
        let tasks = sets.iter().zip(&captured).flat_map(|((_, originals), captured)| {
            originals.iter().map(|run| Task { pins: &captured.pins, ..Task::of(run.secret) })
        });
        let hung = self
            .manifest
            .replays
            .iter()
            .any(|replay| replay.failure.as_ref().is_some_and(|how| how.ends_with(TIMED_OUT)));
        let tasks: Vec<_> = tasks.filter(|_| !hung).collect();
        let mut outcomes = self
            .pool
            .run(&tasks, |_, outcome| matches!(outcome.ending, Ending::TimedOut(_)))?
            .into_iter();
        for ((reference, originals), captured) in sets.iter().zip(&captured) {
            // The reference as it was captured, whose stream is numbered as the replays' are.
            let Some(reference) = run_of(reference.secret, captured) else {
                return Err(captured
                    .failure
                    .clone()
                    .unwrap_or_else(|| captured.ending.problem(reference.secret, "")));
            };
            let mut replay = Replay { runs: vec![reference.clone()], reference, failure: None };
            for original in originals {
                match judge(original, replay.reference.status, outcomes.next()) {
                    Ok(run) => replay.runs.push(run),
                    Err(how) => {
                        _ = replay.failure.get_or_insert(format!("{} {how}", original.secret))
                    }
                }
            }
            self.manifest.replays.push(replay);
        }
        Ok(())
    }
}

const TIMED_OUT: &str = "timed out";

/// The replay of `original`, or how it ended if that was not as its reference did.
fn judge(original: &Run, status: i32, outcome: Option<Outcome>) -> Result<Run, String> {
    let outcome =
        outcome.ok_or_else(|| format!("was not run, because another replay {TIMED_OUT}"))?;
    // A designed secret that the harness rejects in any case says nothing against the pins.
    let is_expected =
        |run: &Run| run.status == status || run.status != 0 && run.status == original.status;
    run_of(original.secret, &outcome).filter(is_expected).ok_or_else(|| match outcome.ending {
        Ending::Exited(status) => format!("exited with status {status}"),
        Ending::TimedOut(_) => TIMED_OUT.to_owned(),
        Ending::Killed(_) | Ending::Exec => "crashed".to_owned(),
    })
}

/// A run for each distinct public value. A site's own witnesses come before other runs: if it
/// differed between two, their public values are the ones that must explain it.
fn choose_references<'a>(runs: &[&'a Run], witnesses: &[[&'a Run; 2]]) -> Vec<&'a Run> {
    let mut chosen: Vec<&Run> = Vec::new();
    let has = |chosen: &[&Run], run: &Run| chosen.iter().any(|known| known.publics == run.publics);
    let offer = |chosen: &mut Vec<&'a Run>, run: &'a Run, limit: usize| {
        if chosen.len() < limit && !has(chosen, run) {
            chosen.push(run);
        }
    };
    runs.iter().for_each(|run| offer(&mut chosen, run, 1));
    runs.iter()
        .filter(|run| matches!(run.secret, Secret::Random(_)))
        .for_each(|run| offer(&mut chosen, run, 2));

    let mut sites_witnessed = BTreeMap::<Secret, (usize, &Run)>::new();
    for run in witnesses.iter().flatten() {
        sites_witnessed.entry(run.secret).or_insert((0, run)).0 += 1;
    }
    let mut frequent: Vec<_> = sites_witnessed.into_values().collect();
    frequent.sort_by_key(|(sites, _)| std::cmp::Reverse(*sites));
    frequent
        .iter()
        .map(|(_, run)| run)
        .chain(runs)
        .for_each(|run| offer(&mut chosen, run, MAIN_REFERENCES));

    for [first, second] in witnesses {
        if !has(&chosen, second) {
            offer(&mut chosen, first, WITNESS_REFERENCES);
        }
    }
    frequent.iter().for_each(|(_, run)| offer(&mut chosen, run, WITNESS_REFERENCES));
    runs.iter().for_each(|run| offer(&mut chosen, run, usize::MAX));
    chosen
}
