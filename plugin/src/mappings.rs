//! Which file each address of this process is mapped from. QEMU maps the guest's files itself,
//! so the host's own table tells.

use std::ops::Range;

use vestigia_trace::channel::Message;
use vestigia_trace::digest;

use crate::or_fail;

/// One line of `/proc/self/maps`.
#[derive(Debug, PartialEq, Eq)]
pub struct Mapping {
    pub range: Range<u64>,
    pub is_shared_and_writable: bool,
    file_offset: u64,
    /// Empty for memory that is in no file.
    path: Vec<u8>,
    announced: bool,
}

pub fn read() -> Vec<Mapping> {
    or_fail(std::fs::read("/proc/self/maps"))
        .split(|byte| *byte == b'\n')
        .filter_map(parse)
        .collect()
}

fn parse(line: &[u8]) -> Option<Mapping> {
    let mut fields = line.splitn(6, |byte| *byte == b' ');
    let mut text = || std::str::from_utf8(fields.next()?).ok();
    let ((start, end), permissions, offset) = (text()?.split_once('-')?, text()?, text()?);
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let path = fields.nth(2).unwrap_or_default().trim_ascii_start();
    let is_file = path.starts_with(b"/") && !path.ends_with(b" (deleted)");
    Some(Mapping {
        range: hex(start)?..hex(end)?,
        is_shared_and_writable: permissions.contains('w') && permissions.contains('s'),
        file_offset: hex(offset)?,
        path: if is_file { path.to_vec() } else { Vec::new() },
        announced: false,
    })
}

/// The table, read again only when an address is missing from it.
pub struct Mappings(Vec<Mapping>);

impl Mappings {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    pub fn forget(&mut self) {
        self.0.clear();
    }

    /// The name of the file at `address`, and the offset in it. The first time, the message
    /// that defines the name is added to `unsent`.
    pub fn locate(&mut self, address: u64, unsent: &mut Vec<u64>) -> Option<(u64, u64)> {
        if !self.0.iter().any(|mapping| mapping.range.contains(&address)) {
            self.0 = read();
        }
        let mapping = self
            .0
            .iter_mut()
            .find(|mapping| mapping.range.contains(&address) && !mapping.path.is_empty())?;
        let name = digest(&mapping.path) | 1;
        if !std::mem::replace(&mut mapping.announced, true) {
            Message::Object { name, path: &mapping.path }.encode(unsent);
        }
        Some((name, mapping.file_offset + (address - mapping.range.start)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_keeps_its_spaces() {
        let mapping = parse(b"4000-6000 r--p 00001000 fe:00 77      /my keys/lib a.so").unwrap();
        assert_eq!((mapping.range, mapping.file_offset), (0x4000..0x6000, 0x1000));
        assert_eq!(mapping.path, b"/my keys/lib a.so");
    }

    #[test]
    fn shared_anonymous_memory_is_in_no_file() {
        let mapping = parse(b"4000-6000 rw-s 00000000 00:01 9 /dev/zero (deleted)").unwrap();
        assert!(mapping.is_shared_and_writable && mapping.path.is_empty());
    }
}
