//! Compares ct-timing with dudect-bencher and tacet, and prints a Markdown table.
//!
//!     cargo run --release -- [SECONDS]

mod target;
mod tools;
mod trial;

use std::error::Error;
use std::time::Instant;

use target::{BASE_ROUNDS, PARTS};
use tools::Tool;
use trial::Trial;

/// Three leaks and the control.
const LEAKS: [u64; 4] = [8 * PARTS, PARTS, PARTS / 4, 0];
const DEFAULT_SECONDS: u64 = 100;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match &arguments[..] {
        [] => compare(DEFAULT_SECONDS),
        [seconds] => compare(seconds.parse()?),
        [command, name, leak] if command == "trial" => {
            let tool = Tool::ALL.into_iter().find(|tool| tool.name() == name);
            tool.ok_or("no such tool")?.trial(leak.parse()?)
        }
        _ => Err("usage: timing-peers [SECONDS]".into()),
    }
}

/// The tools take turns, so that a noisy spell on the host falls on all of them.
fn compare(seconds: u64) -> Result<(), Box<dyn Error>> {
    let mut rows: Vec<_> =
        LEAKS.into_iter().flat_map(|leak| Tool::ALL.map(|tool| (leak, tool, Vec::new()))).collect();
    let start = Instant::now();
    while start.elapsed().as_secs() < seconds {
        for (leak, tool, trials) in &mut rows {
            trials.push(trial::run(*tool, *leak)?);
        }
    }

    println!(
        "| Extra rounds on {BASE_ROUNDS} | Tool | Leak reported | Undecided | Calls | Seconds |"
    );
    println!("|---|---|---|---|---|---|");
    for (leak, tool, trials) in &rows {
        let leaks: Vec<_> = trials.iter().filter(|trial| trial.found_leak).collect();
        // A leak's row gives the cost of detecting it, and the control's that of any answer.
        let costed = if *leak == 0 { trials.iter().collect() } else { leaks.clone() };
        println!(
            "| {} | {} | {} of {} | {} | {} | {} |",
            *leak as f64 / PARTS as f64,
            tool.name(),
            leaks.len(),
            trials.len(),
            trials.iter().filter(|trial| trial.undecided).count(),
            median(&costed, |trial| trial.calls, 0),
            median(&costed, |trial| trial.seconds, 4),
        );
    }
    Ok(())
}

fn median(trials: &[&Trial], cost: fn(&Trial) -> f64, digits: usize) -> String {
    let mut costs: Vec<f64> = trials.iter().copied().map(cost).collect();
    costs.sort_by(f64::total_cmp);
    costs.get(costs.len() / 2).map_or("-".to_owned(), |cost| format!("{cost:.digits$}"))
}
