//! The taint of a process's memory. Values are not kept: each load brings its own.

use std::ops::Range;

use rustc_hash::FxHashMap;
use vestigia_isa::GuestAddr;

use super::inquiry::ByteTags;
use crate::word::Taint;

const PAGE: usize = 4096;
const RECENT: usize = 256;

/// The taint of up to eight bytes. A bit that is secret but does not vary has been marked, and
/// not yet read.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Shadow {
    pub(super) varies: u64,
    pub(super) secret: u64,
}

/// The `varies` and the `secret` bits of bytes that lie side by side.
pub(super) type Planes<'a> = [&'a [u8]; 2];

/// Those that lie in the page at `offset`, and the rest.
#[inline(always)]
fn split_at_page([varies, secret]: Planes<'_>, offset: usize) -> [Planes<'_>; 2] {
    let length = varies.len().min(PAGE - offset);
    let (varies, secret) = (varies.split_at(length), secret.split_at(length));
    [[varies.0, secret.0], [varies.1, secret.1]]
}

/// Whether no bit is set in a part of one page's plane.
#[inline]
fn is_clean(part: &[u8]) -> bool {
    static CLEAN: [u8; PAGE] = [0; PAGE];
    CLEAN.starts_with(part)
}

#[derive(Clone)]
#[repr(C, align(64))]
struct Page {
    varies: [u8; PAGE],
    /// Keeps the planes from being a page apart, which a processor takes for one address at first.
    _gap: [u8; 192],
    secret: [u8; PAGE],
}

/// The taint of eight bytes within one page. There is none if that page has never had any.
pub(super) struct Cell<'a>(Option<[&'a mut [u8; 8]; 2]>);

/// One page, for many accesses that may lie in it.
pub(super) struct Window<'a> {
    start: u64,
    page: Option<&'a mut Page>,
}

impl Window<'_> {
    #[inline(always)]
    pub(super) fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < PAGE as u64
    }

    /// `None` unless it holds all eight bytes at `address`.
    #[inline(always)]
    pub(super) fn cell(&mut self, address: u64) -> Option<Cell<'_>> {
        Cell::of(self.page.as_deref_mut(), address.wrapping_sub(self.start) as usize)
    }

    /// The `varies` and `secret` bits of so many words, if it holds them and has had taint.
    #[inline(always)]
    pub(super) fn row(&mut self, address: u64, words: usize) -> Option<[&mut [[u8; 8]]; 2]> {
        let Page { varies, secret, .. } = self.page.as_deref_mut()?;
        let offset = address as usize % PAGE;
        let [varies, secret] = [varies, secret].map(|plane| plane[offset..].as_chunks_mut().0);
        Some([varies.get_mut(..words)?, secret.get_mut(..words)?])
    }
}

impl<'a> Cell<'a> {
    #[inline(always)]
    fn of(page: Option<&'a mut Page>, offset: usize) -> Option<Self> {
        if offset > PAGE - 8 {
            return None;
        }
        let Some(Page { varies, secret, .. }) = page else { return Some(Self(None)) };
        Some(Self(Some([varies[offset..].first_chunk_mut()?, secret[offset..].first_chunk_mut()?])))
    }

    #[inline(always)]
    pub(super) fn read(&self, mask: u64) -> Shadow {
        let Some([varies, secret]) = &self.0 else { return Shadow::default() };
        let word = |bytes: &[u8; 8]| u64::from_le_bytes(*bytes) & mask;
        Shadow { varies: word(varies), secret: word(secret) }
    }

    /// False if that takes a new page.
    #[inline(always)]
    pub(super) fn write(&mut self, mask: u64, shadow: Shadow) -> bool {
        let Some(planes) = &mut self.0 else { return (shadow.varies | shadow.secret) & mask == 0 };
        for (plane, bits) in planes.iter_mut().zip([shadow.varies, shadow.secret]) {
            let kept = if mask == !0 { 0 } else { u64::from_le_bytes(**plane) & !mask };
            **plane = (kept | bits & mask).to_le_bytes();
        }
        true
    }
}

/// The taint of every byte. It takes two bytes for each byte of a page that has had any.
#[derive(Clone)]
pub struct Memory {
    pages: Vec<Box<Page>>,
    indices: FxHashMap<u64, u32>,
    /// Those of the pages that are clean, and stand for no address.
    spare: Vec<u32>,
    /// Page numbers that were looked up lately, with the answers.
    recent: Box<[(u64, Option<u32>); RECENT]>,
    /// There are some only in an inquiry.
    pub(super) tags: Option<Box<ByteTags>>,
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            pages: Vec::new(),
            indices: FxHashMap::default(),
            spare: Vec::new(),
            recent: Box::new([(!0, None); RECENT]),
            tags: None,
        }
    }
}

/// The low `bytes` bytes of a word, for 1 to 8.
#[inline]
pub(super) fn byte_mask(bytes: u8) -> u64 {
    u64::MAX >> (64 - 8 * u32::from(bytes))
}

#[inline]
fn locate(address: u64) -> (u64, usize) {
    (address / PAGE as u64, address as usize % PAGE)
}

impl Memory {
    /// Makes the bytes secret, and has the first read of each reported.
    pub fn mark_secret(&mut self, start: GuestAddr, length: u64) {
        self.fill(start, length, 0, 0xff);
    }

    /// The same for these bits of one byte, whose others keep their taint.
    pub fn mark_secret_bits(&mut self, address: GuestAddr, bits: u8) {
        let (Shadow { varies, secret }, bits) = (self.read(address.0, 1), u64::from(bits));
        self.write(address.0, 1, Shadow { varies: varies & !bits, secret: secret | bits });
    }

    /// Has the next read of a byte that is wholly secret be its first.
    pub fn mark_unread(&mut self, address: GuestAddr) {
        self.rewrite(address.0, 1, Shadow { varies: 0, secret: 0xff });
    }

    /// Gives every bit of the bytes this taint.
    pub fn set(&mut self, start: GuestAddr, length: u64, taint: Taint) {
        let byte = |least: Taint| if taint >= least { 0xff } else { 0 };
        self.fill(start, length, byte(Taint::Varies), byte(Taint::Secret));
    }

    /// Makes the secret bits among the bytes public. They still vary.
    pub fn declassify(&mut self, start: GuestAddr, length: u64) {
        for (_, index, within) in self.tainted_parts(start, length) {
            let Page { varies, secret, .. } = &mut *self.pages[index];
            let (varies, secret) = (&mut varies[within.clone()], &mut secret[within]);
            if !is_clean(secret) {
                varies.iter_mut().zip(secret).for_each(|(to, from)| *to |= std::mem::take(from));
            }
        }
    }

    /// The strongest taint of any bit of the bytes.
    pub fn taint(&self, start: GuestAddr, length: u64) -> Taint {
        let of_parts = self.tainted_parts(start, length).into_iter().map(|(_, index, within)| {
            let any = |plane: &[u8; PAGE]| !is_clean(&plane[within.clone()]);
            match &self.pages[index] {
                page if any(&page.secret) => Taint::Secret,
                page if any(&page.varies) => Taint::Varies,
                _ => Taint::Constant,
            }
        });
        of_parts.max().unwrap_or(Taint::Constant)
    }

    /// Whether any page of the bytes has had taint of either kind since it was mapped.
    pub fn has_had_taint(&self, start: GuestAddr, length: u64) -> bool {
        !self.tainted_parts(start, length).is_empty()
    }

    /// Makes the bytes constant, and forgets the pages that they fill.
    pub fn unmap(&mut self, start: GuestAddr, length: u64) {
        self.set(start, length, Taint::Constant);
        for (number, index, within) in self.tainted_parts(start, length) {
            if within.len() == PAGE {
                self.indices.remove(&number);
                self.recent[number as usize % RECENT] = (number, None);
                self.spare.push(index as u32);
            }
        }
    }

    /// The bits of one byte that have this taint or a stronger one.
    pub fn bits(&mut self, address: GuestAddr, least: Taint) -> u8 {
        let shadow = self.read(address.0, 1);
        match least {
            Taint::Constant => 0xff,
            Taint::Varies => (shadow.varies | shadow.secret) as u8,
            Taint::Secret => shadow.secret as u8,
        }
    }

    /// Makes just these bits of one byte secret, and the rest constant.
    pub fn set_secret_bits(&mut self, address: GuestAddr, bits: u8) {
        self.write(address.0, 1, Shadow { varies: bits.into(), secret: bits.into() });
    }

    /// Moves the bytes' taint to a place that does not overlap them, as `mremap` moves bytes.
    pub fn relocate(&mut self, from: GuestAddr, to: GuestAddr, length: u64) {
        self.set(to, length, Taint::Constant);
        for (number, _, within) in self.tainted_parts(from, length) {
            for address in within.map(|offset| number * PAGE as u64 + offset as u64) {
                let shadow = self.read(address, 1);
                self.write(to.0.wrapping_add(address - from.0), 1, shadow);
            }
        }
        self.set(from, length, Taint::Constant);
    }

    pub(super) fn fill(&mut self, start: GuestAddr, length: u64, varies: u8, secret: u8) {
        if let Some(tags) = self.tags.as_mut().filter(|_| secret != 0) {
            tags.note_write(start.0, length);
        }
        if varies | secret != 0 {
            self.keep_pages(start, length);
        }
        for (_, index, within) in self.tainted_parts(start, length) {
            self.pages[index].varies[within.clone()].fill(varies);
            self.pages[index].secret[within].fill(secret);
        }
    }

    /// Notes that the bytes have had taint.
    pub(super) fn keep_pages(&mut self, start: GuestAddr, length: u64) {
        for number in Self::page_numbers(start, length) {
            self.page_or_new(number);
        }
    }

    fn page_numbers(start: GuestAddr, length: u64) -> Range<u64> {
        let first = start.0 / PAGE as u64;
        first..if length == 0 {
            first
        } else {
            start.0.saturating_add(length).div_ceil(PAGE as u64)
        }
    }

    /// The number and index of each page that the bytes touch, and their part of it. The time
    /// does not grow with the length, which for a mapping may be a terabyte.
    fn tainted_parts(&self, start: GuestAddr, length: u64) -> Vec<(u64, usize, Range<usize>)> {
        let numbers = Self::page_numbers(start, length);
        let part = |(&number, &index): (&u64, &u32)| {
            let offset = |address: u64| {
                address.saturating_sub(number * PAGE as u64).min(PAGE as u64) as usize
            };
            (number, index as usize, offset(start.0)..offset(start.0.saturating_add(length)))
        };
        if numbers.end - numbers.start > self.indices.len() as u64 {
            self.indices.iter().filter(|(number, _)| numbers.contains(number)).map(part).collect()
        } else {
            numbers.filter_map(|number| self.indices.get_key_value(&number)).map(part).collect()
        }
    }

    #[inline(always)]
    fn index(&mut self, number: u64) -> Option<u32> {
        match self.recent[number as usize % RECENT] {
            (known, index) if known == number => index,
            _ => self.look_up(number),
        }
    }

    #[cold]
    #[inline(never)]
    fn look_up(&mut self, number: u64) -> Option<u32> {
        let index = self.indices.get(&number).copied();
        self.recent[number as usize % RECENT] = (number, index);
        index
    }

    #[cold]
    fn page_or_new(&mut self, number: u64) -> u32 {
        self.index(number).unwrap_or_else(|| {
            let index = self.spare.pop().unwrap_or_else(|| {
                self.pages.push(Box::new(Page {
                    varies: [0; PAGE],
                    _gap: [0; 192],
                    secret: [0; PAGE],
                }));
                self.pages.len() as u32 - 1
            });
            self.indices.insert(number, index);
            self.recent[number as usize % RECENT] = (number, Some(index));
            index
        })
    }

    #[inline(always)]
    pub(super) fn window(&mut self, address: u64) -> Window<'_> {
        let (number, _) = locate(address);
        let page = self.index(number).and_then(|index| self.pages.get_mut(index as usize));
        Window { start: number * PAGE as u64, page: page.map(|page| &mut **page) }
    }

    /// `None` if the eight bytes at `address` lie in two pages.
    #[inline(always)]
    fn cell(&mut self, address: u64) -> Option<Cell<'_>> {
        Cell::of(self.window(address).page, locate(address).1)
    }

    #[inline]
    pub(super) fn read(&mut self, address: u64, bytes: u8) -> Shadow {
        match self.cell(address) {
            Some(cell) => cell.read(byte_mask(bytes)),
            None => self.read_bytewise(address, bytes),
        }
    }

    #[inline]
    pub(super) fn write(&mut self, address: u64, bytes: u8, shadow: Shadow) {
        if let Some(tags) = self.tags.as_mut().filter(|_| shadow.secret != 0) {
            tags.note_write(address, bytes.into());
        }
        self.rewrite(address, bytes, shadow);
    }

    /// The same, for bytes whose values stay.
    #[inline]
    pub(super) fn rewrite(&mut self, address: u64, bytes: u8, shadow: Shadow) {
        if !self.cell(address).is_some_and(|mut cell| cell.write(byte_mask(bytes), shadow)) {
            self.write_bytewise(address, bytes, shadow);
        }
    }

    /// Whether the bytes at `address` have just this taint.
    #[inline(always)]
    pub(super) fn has(&mut self, mut address: u64, mut taint: Planes<'_>) -> bool {
        while !taint[0].is_empty() {
            let (number, offset) = locate(address);
            let [[varies, secret], rest] = split_at_page(taint, offset);
            let is_same = match self.index(number).map(|index| &self.pages[index as usize]) {
                Some(page) => {
                    page.varies[offset..].starts_with(varies)
                        && page.secret[offset..].starts_with(secret)
                }
                None => is_clean(varies) && is_clean(secret),
            };
            if !is_same {
                return false;
            }
            (address, taint) = (address + varies.len() as u64, rest);
        }
        true
    }

    /// Gives the bytes at `address` this taint. It is not for an inquiry, since it notes no write.
    #[inline(always)]
    pub(super) fn put(&mut self, mut address: u64, mut taint: Planes<'_>) {
        while !taint[0].is_empty() {
            let (number, offset) = locate(address);
            let [[varies, secret], rest] = split_at_page(taint, offset);
            (address, taint) = (address + varies.len() as u64, rest);
            let index = match self.index(number) {
                Some(index) => index,
                None if is_clean(varies) && is_clean(secret) => continue,
                None => self.page_or_new(number),
            };
            let page = &mut self.pages[index as usize];
            page.varies[offset..][..varies.len()].copy_from_slice(varies);
            page.secret[offset..][..secret.len()].copy_from_slice(secret);
        }
    }

    #[cold]
    fn read_bytewise(&mut self, address: u64, bytes: u8) -> Shadow {
        let mut shadow = Shadow::default();
        for place in 0..u64::from(bytes) {
            let (number, offset) = locate(address.wrapping_add(place));
            if let Some(index) = self.index(number) {
                let page = &self.pages[index as usize];
                shadow.varies |= u64::from(page.varies[offset]) << (8 * place);
                shadow.secret |= u64::from(page.secret[offset]) << (8 * place);
            }
        }
        shadow
    }

    #[cold]
    fn write_bytewise(&mut self, address: u64, bytes: u8, shadow: Shadow) {
        for place in 0..u64::from(bytes) {
            let (number, offset) = locate(address.wrapping_add(place));
            let [varies, secret] =
                [shadow.varies, shadow.secret].map(|bits| (bits >> (8 * place)) as u8);
            if varies | secret != 0 || self.index(number).is_some() {
                let index = self.page_or_new(number);
                let page = &mut self.pages[index as usize];
                (page.varies[offset], page.secret[offset]) = (varies, secret);
            }
        }
    }
}
