//! What valgrind's text log says and its XML does not: where objects were loaded, the counts
//! in the middle of a run, and why it gave up.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const MAX_COMPLAINT_LINES: usize = 8;

/// An error's description and the addresses of its stack, which the XML gives too.
pub type Signature = (String, Vec<u64>);

/// How often each error had occurred at one moment.
pub type Counts = HashMap<Signature, u64>;

/// The logs of all the processes of one valgrind.
#[derive(Debug, Default)]
pub struct Log {
    /// Each object, with what loading added to its addresses.
    pub loads: BTreeSet<(PathBuf, u64)>,
    /// The object whose debug information valgrind died reading.
    pub unreadable: Option<PathBuf>,
    /// The first lines of a fatal complaint.
    pub complaint: Vec<String>,
    /// Whether the program made some bytes undefined. Only a verbose log tells.
    pub has_undefined_bytes: bool,
}

impl Log {
    /// Takes in the log at `path`.
    pub fn add(&mut self, path: &Path) -> io::Result<()> {
        let mut reading = None;
        for line in BufReader::new(File::open(path)?).split(b'\n') {
            let line = line?;
            let line = without_pid(&line);
            if let Some(path) = line.strip_prefix(b"Reading syms from ") {
                reading = Some(PathBuf::from(OsStr::from_bytes(path)));
                continue;
            }
            let text = String::from_utf8_lossy(line);
            if let Some((path, bias)) = reading.clone().zip(load_bias(&text)) {
                self.loads.insert((path, bias));
            }
            if text.starts_with("client request: code 4d430001,") {
                self.has_undefined_bytes |= !text.ends_with("len 0");
            }
            let is_fatal = text.starts_with("valgrind: ") || text.starts_with("Valgrind: ");
            if is_fatal && (text.contains("debuginfo reader") || text.contains("m_debuginfo")) {
                self.unreadable = reading.clone();
            }
            let is_fatal = is_fatal || text.contains("out of memory") || text.starts_with("vex: ");
            if is_fatal && text.len() > 12 && self.complaint.len() < MAX_COMPLAINT_LINES {
                self.complaint.push(text.into_owned());
            }
        }
        Ok(())
    }
}

/// A line less its `==PID==` or `--PID--`.
fn without_pid(line: &[u8]) -> &[u8] {
    if !line.starts_with(b"==") && !line.starts_with(b"--") {
        return line;
    }
    line.splitn(2, |byte| *byte == b' ').nth(1).unwrap_or_default().trim_ascii_start()
}

fn load_bias(text: &str) -> Option<u64> {
    let (linked, loaded) = text.strip_prefix("svma ")?.split_once(", avma ")?;
    Some(address(loaded)?.wrapping_sub(address(linked)?))
}

fn address(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim().trim_start_matches("0x"), 16).ok()
}

/// Reads the list of all errors that starts at `offset` in the log at `path`.
pub fn counts_at(path: &Path, offset: u64) -> Option<Counts> {
    let mut file = File::open(path).ok()?;
    file.seek(SeekFrom::Start(offset)).ok()?;
    parse_counts(BufReader::new(file))
}

/// `None` unless the counts add up to the total that heads them.
fn parse_counts(list: impl BufRead) -> Option<Counts> {
    let (mut total, mut errors) = (None, Vec::<(Signature, u64)>::new());
    let mut is_in_first_stack = false;
    for line in list.split(b'\n') {
        let line = line.ok()?;
        let text = String::from_utf8_lossy(without_pid(&line));
        let frame = text.strip_prefix("at ").or_else(|| text.strip_prefix("by "));
        let ip = frame.and_then(|frame| address(frame.split_once(':')?.0));
        if let Some(summary) = text.strip_prefix("ERROR SUMMARY: ") {
            total = total.or(summary.split(' ').next()?.parse::<u64>().ok());
        } else if let Some((count, _)) = text.split_once(" errors in context ") {
            errors.push((Signature::default(), count.parse().ok()?));
            is_in_first_stack = true;
        } else if let Some(((what, stack), _)) = errors.last_mut().filter(|_| is_in_first_stack) {
            match ip {
                Some(ip) => stack.push(ip),
                // The description is the last line before the stack. A thread's name may precede it.
                None if stack.is_empty() => *what = text.trim().to_owned(),
                None => is_in_first_stack = false,
            }
        }
    }
    let mut counts = Counts::new();
    for (signature, count) in errors {
        total = total?.checked_sub(count);
        *counts.entry(signature).or_default() += count;
    }
    (total == Some(0)).then_some(counts)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIST: &str = "\
==7== ERROR SUMMARY: 3 errors from 1 contexts (suppressed: 0 from 0)
==7== 
==7== 3 errors in context 1 of 1:
==7== Thread 2:
==7== Use of uninitialised value of size 8
==7==    at 0x10917A: act (t.c:2)
==7==    by 0x109200: main (t.c:9)
==7==  Uninitialised value was created by a heap allocation
==7==    at 0x48417B4: malloc (in vgpreload_memcheck-amd64-linux.so)
";

    #[test]
    fn an_error_is_known_by_its_words_and_its_own_stack() {
        let signature =
            ("Use of uninitialised value of size 8".to_owned(), vec![0x10917a, 0x109200]);
        assert_eq!(parse_counts(LIST.as_bytes()), Some(Counts::from([(signature, 3)])));
    }

    #[test]
    fn a_list_that_does_not_add_up_is_not_used() {
        assert_eq!(parse_counts(LIST.replace("Y: 3", "Y: 4").as_bytes()), None);
        assert_eq!(parse_counts(&b""[..]), None);
    }
}
