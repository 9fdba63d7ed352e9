//! The statement of what traces examined: which code, which divisions, and which marks' bytes.

use std::collections::{BTreeSet, HashSet};

use rayon::prelude::*;
use vestigia_trace::file::{Replay, Run};

use super::TAINT_CAN;
use crate::binary::Objects;
use crate::binary::disassembly::Effect;
use crate::differential::compare::{Company, Comparer, Differences, MarkUse};
use crate::model::coverage::{EMPTY_MARK, Readership, lone_arm, unread_mark};
use crate::model::findings::{Doubt, Findings, Location};
use crate::model::gap::GapName;
use crate::model::problem::{Problem, Result};

/// Compares `runs`, and adds to `lone` what one secret alone reached and none of `replays` compared.
pub fn compare(
    comparer: &Comparer,
    runs: &[&Run],
    replays: &[Replay],
    lone: &mut BTreeSet<Location>,
) -> Result<Differences> {
    if runs.windows(2).all(|pair| pair[0].stream == pair[1].stream) {
        return Ok(Differences::default());
    }
    let (found, mut company) = comparer.compare_with_company(runs)?;
    let sound: Vec<_> = replays.iter().filter(|replay| replay.failure.is_none()).collect();
    // In batches, since the first few replays usually compare all the code that ran alone.
    for batch in sound.chunks(4) {
        if company.lone_instructions().next().is_none() {
            break;
        }
        let compare =
            |replay: &&Replay| Ok(comparer.compare_with_company(&Vec::from_iter(&replay.runs))?.1);
        let others: Vec<Company> = batch.par_iter().map(compare).collect::<Result<_>>()?;
        others.iter().for_each(|other| company.add_compared(other));
    }
    lone.extend(
        company.lone_instructions().map(|id| comparer.code.instruction(id).location.clone()),
    );
    Ok(found)
}

/// Completes the coverage, whose `lone` is known, and adds the gaps and doubts that follow from it.
pub fn state(comparer: &Comparer, objects: &Objects, findings: &mut Findings) -> Result<()> {
    let Comparer { traces, code, .. } = comparer;
    let blind_spots: HashSet<_> = findings.doubts.iter().map(|doubt| doubt.blind_spot).collect();
    let is_blind_to =
        |names: &[GapName]| names.iter().any(|name| blind_spots.contains(&Some(*name)));
    let coverage = &mut findings.coverage;
    coverage.ran = code.instructions().map(|(_, it)| it.location.clone()).collect();

    let scalar =
        code.with_effect(Effect::Division).chain(code.division_entries().map(|(entry, _)| entry));
    coverage.divisions = scalar.map(|division| division.location.clone()).collect();
    // With any of these, a division may have had operands that no trace shows: in another thread,
    // for example.
    let misses_operands = is_blind_to(&[
        GapName::UnvariedMark,
        GapName::Nondeterminism,
        GapName::Threads,
        GapName::ChildProcesses,
    ]);
    if traces.setup.reads_registers && !misses_operands && !traces.observations.partly_unvaried {
        coverage.examined_divisions = &coverage.divisions - &coverage.lone;
    }
    coverage
        .divisions
        .extend(code.with_effect(Effect::UnreadDivision).map(|it| it.location.clone()));
    // What Go's scheduler and collector do differs from run to run, so taint cannot run just the same.
    if is_blind_to(&[GapName::Nondeterminism, GapName::Threads]) {
        let scheduled = objects.scheduled_by_go(
            code.instructions().map(|(_, it)| (&it.location, &it.decoded)).collect(),
        );
        coverage.ran.retain(|at| !scheduled.contains(at));
        coverage.divisions.retain(|at| !scheduled.contains(at));
    }
    // One side of a branch within the C library, as in `memcmp`, tells no more than that branch
    // does, which is already a site.
    coverage.lone.retain(|at| !objects.is_plumbing(at));
    if !coverage.lone.is_empty() {
        findings
            .unchecked
            .insert(GapName::LoneArm, lone_arm(objects.one_for_each_function(&coverage.lone)));
    }

    // Of a run that ended early, only taint can tell whether the marks were read.
    let marks = if traces.observations.ends_early { Vec::new() } else { comparer.mark_uses()? };
    let place = |mark: &MarkUse| Some(code.instruction(mark.at?).location.clone());
    let sees_every_load =
        !is_blind_to(&[GapName::Threads, GapName::ChildProcesses, GapName::HiddenAccesses]);
    // A site shows that a load which only grazed a mark did use it.
    if marks.iter().any(|mark| mark.is_read || mark.is_grazed && !findings.sites.is_empty()) {
        coverage.marked_bytes = Readership::Read;
        let mut unread = (1..).zip(&marks).filter(|(_, mark)| {
            sees_every_load && !(mark.is_read || mark.is_grazed || mark.is_marked_again)
        });
        if let Some((number, mark)) = unread.next() {
            let line = place(mark).and_then(|at| objects.line_of_mark(&at));
            findings.warnings.push(unread_mark(number, mark.length, line, unread.count()));
        }
    } else if sees_every_load && marks.iter().any(|mark| mark.is_grazed) {
        let problem = Problem::new(
            "the marked bytes were touched only by vector loads that may have been meant for their neighbours",
            format!("mark the key before anything is made from it; {TAINT_CAN}"),
        );
        let at = marks.iter().filter_map(place).collect();
        findings.doubts.push(Doubt { problem, at, blind_spot: Some(GapName::UnreadMarks) });
    } else if sees_every_load && !marks.is_empty() {
        coverage.marked_bytes = Readership::Unread(marks.iter().filter_map(place).collect());
    }
    findings.doubts.extend(coverage.marked_bytes.doubt());
    findings.warnings.extend(traces.observations.empty_mark.then(|| EMPTY_MARK.to_owned()));
    Ok(())
}
