//! One set of findings from the two instruments'.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use crate::findings::{Doubt, Findings, Gap, Instrument, RawSite, Status};
use crate::launch::{Harness, Qemu, no_marks};
use crate::problem::{Problem, Result};
use crate::record::{marks_out_of_reach, probe};

/// An instrument that cannot run here, or cannot see this harness's marks, is a gap. One that
/// ran and failed is a doubt.
pub fn merge(
    harness: &Harness,
    traced: Result<Findings>,
    tainted: Result<Findings>,
    taint_is_missing: bool,
) -> Result<Findings> {
    match (traced, tainted) {
        (Ok(traced), Ok(tainted)) => Ok(merge_both(traced, tainted)),
        (Ok(traced), Err(problem)) => Ok(alone(traced, "taint", problem, taint_is_missing)),
        (Err(problem), Ok(tainted)) => {
            let out_of_reach = problem == no_marks() || problem == marks_out_of_reach();
            // A QEMU that the user named must work.
            let is_missing = problem.cure == Qemu::CURE
                && harness.options.qemu.is_none()
                && probe(harness.isa, &harness.options).is_err();
            // If memcheck saw marks of ours where traces saw none, they ran different code.
            let is_gap = is_missing
                || out_of_reach
                    && (problem != no_marks() || tainted.provenance.bytes_marked.is_none());
            Ok(alone(tainted, "diff", problem, is_gap))
        }
        (Err(problem), Err(_)) => Err(problem),
    }
}

fn alone(mut findings: Findings, other: &'static str, problem: Problem, is_gap: bool) -> Findings {
    let what = if other == "taint" { "memcheck" } else { "Traces" };
    let detail = format!("{what} checked nothing: {}; {}.", problem.cause, problem.cure);
    findings.unchecked.insert(other, Gap { detail, at: Vec::new() });
    if !is_gap {
        add_doubt(&mut findings, problem.into());
    }
    findings
}

fn add_doubt(findings: &mut Findings, doubt: Doubt) {
    if !findings.doubts.iter().any(|known| known.problem.cause == doubt.problem.cause) {
        findings.doubts.push(doubt);
    }
}

fn merge_both(mut findings: Findings, mut tainted: Findings) -> Findings {
    // An instrument covers the other's blind spots only if it has none of its own.
    let (of_traces, of_taint) = (std::mem::take(&mut findings.doubts), tainted.doubts);
    let taint_covers = of_taint.is_empty() && tainted.provenance.bytes_marked.is_some();
    let traces_cover = of_traces.is_empty();
    let with_cover = |doubts: Vec<Doubt>, cover: Option<&'static str>| {
        doubts.into_iter().map(move |doubt| (doubt, cover))
    };
    for (doubt, cover) in with_cover(of_traces, taint_covers.then_some("taint"))
        .chain(with_cover(of_taint, traces_cover.then_some("traces")))
    {
        match (doubt.blind_spot, cover) {
            (Some(name), Some(cover)) => {
                let detail = format!("Only {cover} could check this: {}.", doubt.problem.cause);
                findings
                    .unchecked
                    .entry(name)
                    .or_insert(Gap { detail, at: Vec::new() })
                    .at
                    .extend(doubt.at);
                // Only traces see divisions, so their blind spot is one for divisions too.
                if cover == "taint" {
                    let detail =
                        "Only traces compare the operands of divisions, and they had a blind spot.";
                    findings
                        .unchecked
                        .entry("division")
                        .or_insert(Gap { detail: detail.to_owned(), at: Vec::new() });
                }
            }
            _ => add_doubt(&mut findings, doubt),
        }
    }
    if taint_covers {
        findings.unchecked.remove("syscall-buffers");
        findings.unchecked.remove("load-masks");
    }
    tainted.unchecked.remove("division");
    findings.unchecked.append(&mut tainted.unchecked);

    let mut sites: BTreeMap<_, _> =
        findings.sites.drain(..).map(|site| ((site.at.clone(), site.class), site)).collect();
    for site in tainted.sites {
        match sites.entry((site.at.clone(), site.class)) {
            Entry::Occupied(mut traced) => add_taint(traced.get_mut(), site),
            Entry::Vacant(new) => _ = new.insert(site),
        }
    }
    findings.sites = sites.into_values().collect();
    findings.other_errors = tainted.other_errors;
    findings.tainted_publics = tainted.tainted_publics;
    tainted.warnings.retain(|warning| !findings.warnings.contains(warning));
    findings.warnings.append(&mut tainted.warnings);

    let (provenance, mut other) = (&mut findings.provenance, tainted.provenance);
    provenance.versions.append(&mut other.versions);
    provenance.secrets.append(&mut other.secrets);
    other.objects.retain(|object| !provenance.objects.contains(object));
    provenance.objects.append(&mut other.objects);
    findings
}

fn add_taint(traced: &mut RawSite, tainted: RawSite) {
    traced.seen_by.insert(Instrument::Taint);
    traced.count = traced.count.max(tainted.count);
    if traced.status == Status::Declassified {
        (traced.status, traced.reason) = (Status::Leak, None);
        traced.note = Some("replays with pinned public values agree here, but taint shows a secret that was never declassified".to_owned());
    }
    // memcheck's stacks go on past the start of the region, so they replace those that they extend.
    let mut callers = tainted.callers;
    let is_extended = |stack: &Vec<_>| callers.iter().any(|longer| same_calls(stack, longer));
    let others: Vec<_> = traced
        .callers
        .iter()
        .filter(|stack| !is_extended(stack) || stack.is_empty() && traced.callers.len() > 1)
        .cloned()
        .collect();
    callers.extend(others);
    traced.callers = callers;
}

/// Whether `longer` starts with the calls of `stack`. Traces name a call by its first byte, and
/// memcheck by its last.
fn same_calls(stack: &[crate::findings::Location], longer: &[crate::findings::Location]) -> bool {
    const LONGEST_CALL: u64 = 8;
    stack.len() <= longer.len()
        && stack.iter().zip(longer).all(|(first, last)| {
            first.object == last.object && last.offset.0.wrapping_sub(first.offset.0) < LONGEST_CALL
        })
}
