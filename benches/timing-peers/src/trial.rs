//! Runs a trial in a child process and reads what it found.

use std::error::Error;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::tools::Tool;

/// The threshold that dudect-bencher's documentation gives.
const DUDECT_THRESHOLD: f64 = 5.0;

pub struct Trial {
    pub found_leak: bool,
    pub undecided: bool,
    pub calls: f64,
    pub seconds: f64,
}

pub fn run(tool: Tool, leak: u64) -> Result<Trial, Box<dyn Error>> {
    let mut child = Command::new(std::env::current_exe()?)
        .args(["trial", tool.name(), &leak.to_string()])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let mut output = BufReader::new(child.stdout.take().ok_or("the trial has no output")?);
    let trial = read(&mut output);
    let found_leak = trial.as_ref().is_ok_and(|trial| trial.found_leak);
    if found_leak || trial.is_err() {
        child.kill()?;
    }
    let status = child.wait()?;
    let trial = trial?;
    if !found_leak && !status.success() {
        return Err(format!("a trial of {} ended with {status}", tool.name()).into());
    }
    Ok(trial)
}

/// The first result that shows a leak, or else the last.
fn read(output: impl BufRead) -> Result<Trial, Box<dyn Error>> {
    let (mut last, mut large_t) = (None, false);
    for line in output.lines() {
        let line = line?;
        if let Some((t, _)) = line.split_once("max t = ").and_then(|(_, rest)| rest.split_once(','))
        {
            large_t |= t.parse::<f64>()?.abs() > DUDECT_THRESHOLD;
        }
        if let ["result", finding, calls, seconds] = line.split(' ').collect::<Vec<_>>()[..] {
            let trial = Trial {
                found_leak: large_t || finding == "leak",
                undecided: finding == "undecided",
                calls: calls.parse()?,
                seconds: seconds.parse()?,
            };
            if trial.found_leak {
                return Ok(trial);
            }
            last = Some(trial);
        }
    }
    Ok(last.ok_or("the trial printed no result")?)
}
