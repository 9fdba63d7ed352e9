//! Lines of source files.

use std::collections::HashMap;
use std::fs;

/// A larger file is not quoted.
const MAX_FILE_BYTES: u64 = 32 << 20;
/// A longer line is cut.
const MAX_LINE_CHARACTERS: usize = 400;

/// The source files read so far, each once.
#[derive(Default)]
pub struct Sources(HashMap<String, Vec<String>>);

impl Sources {
    /// The text of a line, counted from 1, if the file is there and has it.
    pub fn line(&mut self, file: &str, line: u32) -> Option<String> {
        let lines = self.0.entry(file.to_owned()).or_insert_with(|| read(file).unwrap_or_default());
        lines.get(usize::try_from(line.checked_sub(1)?).ok()?).cloned()
    }
}

fn read(file: &str) -> Option<Vec<String>> {
    // The name comes from a binary or a log, and may be that of a pipe or a device.
    fs::metadata(file)
        .ok()
        .filter(|it| it.is_file() && (1..=MAX_FILE_BYTES).contains(&it.len()))?;
    let bytes = fs::read(file).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let lines = text.trim_start_matches('\u{feff}').lines();
    Some(lines.map(|line| line.trim_end().chars().take(MAX_LINE_CHARACTERS).collect()).collect())
}
