//! The memory that a stencil touches, as areas that each move with their pointers.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use vestigia_isa::GuestAddr;

use crate::engine::memory::{Memory, Shadow};

/// Accesses that keep their distances from one another.
pub(super) struct Area {
    pub(super) start: u64,
    pub(super) length: u64,
    /// Where the stream has their addresses.
    pub(super) positions: Vec<u32>,
    /// The taint of the bytes that are read before they are written.
    before: Vec<Row>,
    /// Likewise, the last that is written to each.
    after: Vec<Row>,
    /// Where bytes get taint and lose it again, so far into the area. Their pages have had taint.
    wiped: Vec<Range<u64>>,
}

/// Bytes that lie side by side, so far into their area.
struct Row {
    offset: u64,
    varies: Vec<u8>,
    secret: Vec<u8>,
}

/// The taint of single bytes, by address.
pub(super) type Bytes = BTreeMap<u64, Shadow>;

impl Area {
    /// `tainted` holds the bytes that any store gives taint.
    pub(super) fn new(
        start: u64,
        end: u64,
        [before, after]: [&Bytes; 2],
        tainted: &BTreeSet<u64>,
    ) -> Self {
        let mut wiped: Vec<Range<u64>> = Vec::new();
        for address in tainted.range(start..end).filter(|it| after[it] == Shadow::default()) {
            let offset = address - start;
            match wiped.last_mut().filter(|it| it.end == offset) {
                Some(last) => last.end += 1,
                None => wiped.push(offset..offset + 1),
            }
        }
        let [before, after] = [before, after].map(|bytes| {
            let mut rows: Vec<Row> = Vec::new();
            for (address, shadow) in bytes.range(start..end) {
                let (offset, varies, secret) =
                    (address - start, shadow.varies as u8, shadow.secret as u8);
                match rows.last_mut().filter(|row| row.offset + row.varies.len() as u64 == offset) {
                    Some(row) => {
                        row.varies.push(varies);
                        row.secret.push(secret);
                    }
                    None => rows.push(Row { offset, varies: vec![varies], secret: vec![secret] }),
                }
            }
            rows
        });
        Self { start, length: end - start, positions: Vec::new(), before, after, wiped }
    }

    pub(super) fn is_written(&self) -> bool {
        !self.after.is_empty()
    }

    #[inline]
    pub(super) fn overlaps(&self, other: &Self) -> bool {
        self.start < other.start + other.length && other.start < self.start + self.length
    }

    /// Moves it, and its addresses among the `expected` words of the stream.
    #[inline]
    pub(super) fn move_to(&mut self, start: u64, expected: &mut [u64]) {
        let distance = start.wrapping_sub(std::mem::replace(&mut self.start, start));
        for position in &self.positions {
            let word = &mut expected[*position as usize];
            *word = word.wrapping_add(distance);
        }
    }

    #[inline]
    pub(super) fn is_as_expected(&self, memory: &mut Memory) -> bool {
        self.before
            .iter()
            .all(|row| memory.has(self.start + row.offset, [&row.varies, &row.secret]))
    }

    #[inline]
    pub(super) fn write(&self, memory: &mut Memory) {
        for row in &self.after {
            memory.put(self.start + row.offset, [&row.varies, &row.secret]);
        }
        for Range { start, end } in &self.wiped {
            memory.keep_pages(GuestAddr(self.start + start), end - start);
        }
    }
}
