//! Pin and replay: running the secrets again with one run's public values, so that what still
//! differs cannot be blamed on those values.

use std::collections::{BTreeMap, BTreeSet};

use vestigia_trace::file::{Replay, Run};
use vestigia_trace::secret::Secret;

use super::pool::Task;
use super::recorder::{Recorder, run_of};
use crate::compare::Comparer;
use crate::launch::Ending;
use crate::problem::Result;

/// The references against which every secret is replayed.
const MAIN_REFERENCES: usize = 4;
/// With those that single sites need, against which a sample is replayed.
const MAX_REFERENCES: usize = 24;
/// How many of the first secrets each kind of reference gets, beside witnesses and designed ones.
const SECRETS_FOR_MAIN: usize = 256;
const SECRETS_FOR_EXTRA: usize = 8;

impl Recorder<'_> {
    pub fn run_replays(&mut self, comparer: &Comparer) -> Result<()> {
        let runs = comparer.traces.first_runs();
        let differences = comparer.compare_runs(&runs)?;
        let late = differences.sites.values().filter(|site| !site.before_public);
        let witnesses: Vec<[&Run; 2]> =
            late.map(|site| site.witness.map(|member| runs[member])).collect();
        let references = choose_references(&runs, &witnesses);
        // With one public value, a replay is the run itself.
        if witnesses.is_empty() || references.len() < 2 {
            return Ok(());
        }
        let captures: Vec<_> =
            references.iter().map(|run| Task { captures: true, ..Task::of(run.secret) }).collect();
        let captured = self.pool.run(&captures, |_, _| false)?;
        let witnessing: BTreeSet<Secret> =
            witnesses.iter().flatten().map(|run| run.secret).collect();
        for (rank, (reference, captured)) in references.into_iter().zip(&captured).enumerate() {
            let is_main = rank < MAIN_REFERENCES;
            let chosen = runs.iter().enumerate().filter(|(number, run)| {
                *number < if is_main { SECRETS_FOR_MAIN } else { SECRETS_FOR_EXTRA }
                    || witnessing.contains(&run.secret)
                    || matches!(run.secret, Secret::Zeros | Secret::Ones)
                    || is_main && run.secret.is_designed()
            });
            let replay = self.replay(
                reference,
                &captured.pins,
                &chosen.map(|(_, run)| *run).collect::<Vec<_>>(),
            )?;
            self.manifest.replays.push(replay);
        }
        Ok(())
    }

    fn replay(&self, reference: &Run, pins: &[u8], originals: &[&Run]) -> Result<Replay> {
        let tasks: Vec<_> =
            originals.iter().map(|run| Task { pins, ..Task::of(run.secret) }).collect();
        let outcomes =
            self.pool.run(&tasks, |_, outcome| matches!(outcome.ending, Ending::TimedOut(_)))?;
        let original = self.manifest.runs.iter().find(|run| run.secret == reference.secret);
        let mut replay = Replay {
            reference: original.unwrap_or(reference).clone(),
            runs: Vec::new(),
            failure: None,
        };
        for (original, outcome) in originals.iter().zip(&outcomes) {
            // A designed secret that the harness rejects in any case says nothing against the pins.
            let is_expected = |run: &Run| {
                run.status == reference.status || run.status != 0 && run.status == original.status
            };
            match run_of(original.secret, outcome).filter(is_expected) {
                Some(run) => replay.runs.push(run),
                None => {
                    let how = match outcome.ending {
                        Ending::Exited(status) => format!("exited with status {status}"),
                        Ending::TimedOut(_) => "timed out".to_owned(),
                        Ending::Killed(_) | Ending::Exec => "crashed".to_owned(),
                    };
                    replay.failure.get_or_insert(format!("{} {how}", original.secret));
                }
            }
        }
        Ok(replay)
    }
}

/// Runs with distinct public values. A site's own witnesses come before other runs: if it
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
            offer(&mut chosen, first, MAX_REFERENCES);
        }
    }
    frequent.iter().for_each(|(_, run)| offer(&mut chosen, run, MAX_REFERENCES));
    chosen
}
