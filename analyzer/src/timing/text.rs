//! A timing test's outcome, for a terminal.

use std::fmt::{self, Display, Formatter};

use ct_timing::{Diagnostic, Interval};

use super::outcome::{Channel, Outcome, Stop, Verdict};

impl Outcome {
    /// The verdict in one line.
    pub fn headline(&self) -> String {
        let has_margin = self.channels.iter().any(|channel| channel.report.margin.is_some());
        let beyond = if has_margin { " by more than the margin" } else { "" };
        match self.verdict {
            Verdict::Pass => {
                format!("pass: no evidence that the timing depends on the secret{beyond}")
            }
            Verdict::Reject => format!("reject: the timing depends on the secret{beyond}"),
            Verdict::Inconclusive => "inconclusive: these readings support no verdict".to_owned(),
        }
    }

    fn write_channel(&self, out: &mut Formatter<'_>, channel: &Channel) -> fmt::Result {
        let Channel { name, unit, report, median_per_pass, .. } = channel;
        let Interval { low, high } = channel.effect_per_pass;
        let a_pass = if *name == "period" { "a cycle" } else { "a pass" };
        let finding = if report.rejected() { "rejected" } else { "not rejected" };
        writeln!(
            out,
            "\n{name}: {finding} after {} pairs, in batches of {}",
            report.pairs, report.batch
        )?;
        let mut row = |label: &str, text: String| writeln!(out, "  {label:<12}{text}");
        row("p-value", format!("{:.1e} (alpha {:e})", report.p_value, report.alpha))?;
        if let Some([a, b]) = channel.class_medians_per_pass.map(|medians| medians.map(rounded)) {
            row("medians", format!("{a} {unit} {a_pass} for {}, {b} for random", self.secret))?;
        }
        let (from, to) = (rounded(low), rounded(high));
        row(
            "difference",
            format!("{from} to {to} {unit} {a_pass} ({} minus random)", self.secret),
        )?;
        if self.verdict == Verdict::Pass {
            let largest = low.abs().max(high.abs());
            let share = match 100.0 * largest / median_per_pass {
                share if share.is_finite() => format!(" ({}% of the median)", rounded(share)),
                _ => String::new(),
            };
            row(
                "ruled out",
                format!("a mean difference above {} {unit} {a_pass}{share}", rounded(largest)),
            )?;
        }
        if let Some(margin) = report.margin {
            row("margin", format!("{} {unit} {a_pass}", rounded(margin / channel.passes)))?;
        }
        if let Some(controls) = &channel.controls {
            let (aa, bb) = (controls.aa.pairs, controls.bb.pairs);
            row("controls", format!("{} ({aa} and {bb} pairs)", controls.verdict))?;
        }
        if self.verdict == Verdict::Pass && report.bound > report.median as f64 && report.batch > 1
        {
            let advice = "warmup was often interrupted, which widens the interval: try --batch 1";
            row("note", advice.to_owned())?;
        }
        channel.diagnostics.iter().try_for_each(|diagnostic| row("note", note(diagnostic)))
    }
}

impl Display for Outcome {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        writeln!(out, "{}", self.headline())?;
        self.channels.iter().try_for_each(|channel| self.write_channel(out, channel))?;
        writeln!(out)?;
        if let [cycles, period, _] = &self.channels[..] {
            match (cycles.report.rejected(), period.report.rejected()) {
                (true, _) => writeln!(out, "Cycles differ, so disregard the period.")?,
                (false, true) => writeln!(out, "The clock's frequency seems to follow the data.")?,
                (false, false) => {}
            }
        }
        if self.stopped_by == Stop::TimeLimit {
            writeln!(out, "The time limit ended the test before its budget.")?;
        }
        let Some(Channel { report, .. }) = self.channels.first() else { return Ok(()) };
        writeln!(out, "To repeat: --batch {} --order-seed {}", report.batch, report.order_seed)
    }
}

fn note(diagnostic: &Diagnostic) -> String {
    match diagnostic {
        Diagnostic::HighClipRate(rates) => format!(
            "{:.1}% of differences were clipped, which costs power: raise --batch",
            100.0 * rates.tight
        ),
        Diagnostic::LowPower(_) => "this rules out little: raise --budget or --time-limit".into(),
        Diagnostic::RejectionDriver(shape) => shape.to_string(),
    }
}

/// Three significant digits, or all of the whole part.
fn rounded(value: f64) -> String {
    let decimals = if value == 0.0 { 0.0 } else { 2.0 - value.abs().log10().floor() };
    format!("{value:.*}", decimals.clamp(0.0, 9.0) as usize)
}
