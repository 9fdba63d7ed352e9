//! The words in a slot.
//!
//! The top two bits of a record's first word give its kind, and are zero for a block. An access
//! holds the logarithm of its size, its instruction's position, and the low 48 bits of its address.
//! A load's value follows, in two words if it has sixteen bytes.

use bytemuck::cast_slice;

use crate::channel::BlockCode;
use crate::mark::Mark;

const LOAD: u64 = 1;
const STORE: u64 = 2;
const MESSAGE: u64 = 3;
const SIZE_PLACE: u32 = 59;

/// The direction and size of an access, as the top byte of its first word. It is never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape(pub u8);

impl Shape {
    /// That of a load or a store of `1 << size_shift` bytes, and at most sixteen.
    #[inline(always)]
    pub const fn new(size_shift: u8, is_store: bool) -> Self {
        let size_shift = if size_shift < 4 { size_shift } else { 4 };
        Self(((if is_store { STORE } else { LOAD }) << 6) as u8 | size_shift << 3)
    }

    /// Whether it writes.
    #[inline(always)]
    pub fn is_store(self) -> bool {
        self.0 >> 7 == 1
    }

    /// The logarithm of its size.
    #[inline(always)]
    pub fn size_shift(self) -> u8 {
        self.0 >> 3 & 7
    }
}

/// A load or a store. Those that are read from a slot have up to eight bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer(pub u64);

impl Transfer {
    /// The bits that hold its address. To add to the word moves it, while they do not overflow.
    pub const ADDRESS_MASK: u64 = (1 << 48) - 1;

    /// One that the instruction at this position of its block makes. It is still incomplete.
    pub fn by(instruction: usize) -> Self {
        Self((instruction as u64 & 0x7ff) << 48)
    }

    /// The same, with the rest.
    #[inline(always)]
    pub fn at(self, address: u64, shape: Shape) -> Self {
        Self(self.0 | u64::from(shape.0) << 56 | address & Self::ADDRESS_MASK)
    }

    /// The position of its instruction.
    #[inline]
    pub fn instruction(self) -> u16 {
        (self.0 >> 48 & 0x7ff) as u16
    }

    /// Its address, without any tag.
    #[inline]
    pub fn address(self) -> u64 {
        self.0 & Self::ADDRESS_MASK
    }

    /// Its size.
    #[inline]
    pub fn bytes(self) -> u8 {
        1 << (self.0 >> SIZE_PLACE & 3)
    }

    /// Its two words, if it has sixteen bytes.
    #[inline(always)]
    fn halves(self) -> Option<[Self; 2]> {
        let rest = self.0 & !(7 << SIZE_PLACE | Self::ADDRESS_MASK) | 3 << SIZE_PLACE;
        let half = |offset: u64| Self(rest | (self.address() + offset) & Self::ADDRESS_MASK);
        (self.0 >> SIZE_PLACE & 4 != 0).then(|| [half(0), half(8)])
    }
}

/// An access, with the positions of its words among those of a block's run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placed {
    /// The access.
    pub transfer: Transfer,
    /// Where its address is. The halves of a long access share that word.
    pub address_at: usize,
    /// Where its value is, if it is a load.
    pub value_at: Option<usize>,
}

/// One thing that a thread did, other than an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Record<'a> {
    /// It entered the block with this name, which is below 2^62.
    Block(u64),
    /// Anything rarer, still encoded.
    Message(&'a [u64]),
}

/// The records of a slot.
pub struct Records<'a>(pub &'a [u64]);

impl<'a> Records<'a> {
    /// The next record, after the accesses that go to `load`, with their values, and to `store`.
    #[inline(always)]
    pub fn next_after(
        &mut self,
        mut load: impl FnMut(Transfer, u64),
        mut store: impl FnMut(Transfer),
    ) -> Option<Record<'a>> {
        let mut words = std::mem::take(&mut self.0);
        let record = loop {
            super::ring::fetch_ahead(words);
            let &first = words.split_off_first()?;
            if first >> 62 == LOAD {
                let mut last = Transfer(first);
                if let Some([low, high]) = last.halves() {
                    load(low, *words.split_off_first()?);
                    last = high;
                }
                load(last, *words.split_off_first()?);
            } else if (first as i64) >= 0 {
                break Record::Block(first);
            } else if first >> 62 == STORE {
                match Transfer(first).halves() {
                    Some(halves) => halves.into_iter().for_each(&mut store),
                    None => store(Transfer(first)),
                }
            } else {
                break Record::Message(words.split_off(..first as u32 as usize)?);
            }
        };
        self.0 = words;
        Some(record)
    }

    /// The accesses that come first, and how many words they take, if a block follows them.
    pub fn placed(&self) -> Option<(Vec<Placed>, usize)> {
        let (mut all, mut length) = (Vec::new(), 0);
        while let kind @ (LOAD | STORE) = self.0.get(length)? >> 62 {
            let (whole, address_at) = (Transfer(self.0[length]), length);
            length += 1;
            for transfer in whole.halves().map_or(vec![whole], Vec::from) {
                all.push(Placed {
                    transfer,
                    address_at,
                    value_at: (kind == LOAD).then_some(length),
                });
                length += usize::from(kind == LOAD);
            }
        }
        Some((all, length)).filter(|_| self.has_block_at(length))
    }

    /// Starts to bring so many more words from the writer's core.
    #[inline]
    pub fn fetch(&self, words: usize) {
        (0..words.min(self.0.len()))
            .step_by(8)
            .for_each(|at| super::ring::fetch_ahead(&self.0[at..]));
    }

    /// Whether the record that begins after so many words is a block.
    #[inline]
    pub fn has_block_at(&self, position: usize) -> bool {
        self.0.get(position).is_some_and(|word| word >> 62 == 0)
    }
}

/// All but blocks and accesses. What a system call does comes between `Entered` and `Returned`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the variants explain their fields")]
pub enum Message<'a> {
    /// Says what a block's name stands for, before it first runs. `object` is not used.
    Define { block: BlockCode<'a>, path: &'a [u8] },
    /// A system call begins. Bit N of `used` is set if the kernel looks at argument N.
    Entered { number: u64, used: u8, arguments: [u64; 6] },
    /// It ends.
    Returned(i64),
    /// This process is a copy of the one that began a fork in the slot with this ticket.
    Forked(u32),
    /// The system call is a mark, and was served.
    Mark { mark: Mark, address: u64, length: u64 },
    /// The `vestigia_next` loop is over.
    LoopEnded,
    /// The value of a register, by its position in the orders. It `is_initial` as streaming begins.
    Register { position: u64, is_initial: bool, bytes: &'a [u8] },
    /// The kernel reads these bytes, or may, if the call `is_undescribed`.
    KernelReads { address: u64, length: u64, is_undescribed: bool },
    /// It wrote these.
    KernelWrote { address: u64, length: u64, is_random: bool },
    /// Other processes may see these. If they are a file's, so may other mappings and reads.
    Shared { address: u64, length: u64, is_file: bool },
    /// A signal leads to this address.
    Handler { signal: u64, address: u64 },
    /// A handler may run on these bytes.
    SignalStack { address: u64, length: u64 },
    /// In an audit, what the last store wrote. Only this message comes within a block.
    Stored { address: u64, bytes: &'a [u8] },
    /// A client request stands for this mark.
    Requested { mark: Mark, address: u64, length: u64 },
    /// One makes just these bits secret.
    SetBits { address: u64, bits: &'a [u8] },
    /// One turns the thread's reports off, or on again.
    Mutes(bool),
    /// One got this result.
    Answered(u64),
    /// The thread waits for a reply in this mailbox.
    Asks { mailbox: u64, question: Question },
    /// The `exec` that has begun is of this program.
    Becomes { path: &'a [u8] },
}

/// What a thread can ask the engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the variants explain their fields")]
pub enum Question {
    /// Whether it may go on.
    Leave,
    /// How often a secret has reached a sink.
    Errors,
    /// The address of the first secret byte among these, or zero. That there is one is an error.
    FirstSecret { address: u64, length: u64 },
    /// The secret bits of each of these bytes.
    Bits { address: u64, length: u64 },
}

impl Question {
    fn to_words(self) -> [u64; 3] {
        match self {
            Self::Leave => [0; 3],
            Self::Errors => [1, 0, 0],
            Self::FirstSecret { address, length } => [2, address, length],
            Self::Bits { address, length } => [3, address, length],
        }
    }

    fn from_words(words: &[u64]) -> Option<Self> {
        Some(match *words {
            [0, ..] => Self::Leave,
            [1, ..] => Self::Errors,
            [2, address, length] => Self::FirstSecret { address, length },
            [3, address, length] => Self::Bits { address, length },
            _ => return None,
        })
    }
}

impl<'a> Message<'a> {
    /// Gives its record to `write`.
    pub fn encode(self, write: impl FnOnce(&[u64])) {
        let mut words = Vec::with_capacity(16);
        words.push(0);
        let mut add = |numbers: &[u64], parts: &[&[u8]]| {
            words.extend(numbers);
            for part in parts {
                words.push(part.len() as u64);
                let start = words.len();
                words.resize(start + part.len().div_ceil(8), 0);
                bytemuck::cast_slice_mut(&mut words[start..])[..part.len()].copy_from_slice(part);
            }
        };
        match self {
            Self::Define { block, path } => add(
                &[0, block.name, block.address, block.file_offset],
                &[block.sizes, block.code, path],
            ),
            Self::Entered { number, used, arguments } => {
                add(&[&[1, number, used.into()], &arguments[..]].concat(), &[])
            }
            Self::Returned(result) => add(&[2, result as u64], &[]),
            Self::Forked(ticket) => add(&[3, ticket.into()], &[]),
            Self::Mark { mark, address, length } => add(&[4, mark as u64, address, length], &[]),
            Self::LoopEnded => add(&[5], &[]),
            Self::Register { position, is_initial, bytes } => {
                add(&[6, position, is_initial.into()], &[bytes])
            }
            Self::KernelReads { address, length, is_undescribed } => {
                add(&[7, address, length, is_undescribed.into()], &[])
            }
            Self::KernelWrote { address, length, is_random } => {
                add(&[8, address, length, is_random.into()], &[])
            }
            Self::Shared { address, length, is_file } => {
                add(&[9, address, length, is_file.into()], &[])
            }
            Self::Handler { signal, address } => add(&[10, signal, address], &[]),
            Self::SignalStack { address, length } => add(&[11, address, length], &[]),
            Self::Stored { address, bytes } => add(&[12, address], &[bytes]),
            Self::Requested { mark, address, length } => {
                add(&[20, mark as u64, address, length], &[])
            }
            Self::SetBits { address, bits } => add(&[21, address], &[bits]),
            Self::Mutes(is_muted) => add(&[22, is_muted.into()], &[]),
            Self::Answered(result) => add(&[23, result], &[]),
            Self::Asks { mailbox, question } => {
                add(&[&[24, mailbox], &question.to_words()[..]].concat(), &[])
            }
            Self::Becomes { path } => add(&[25], &[path]),
        }
        words[0] = MESSAGE << 62 | (words.len() as u64 - 1);
        write(&words);
    }

    /// Reads the words of a [`Record::Message`].
    pub fn decode(words: &'a [u64]) -> Option<Self> {
        Some(match *words {
            [0, name, address, file_offset, ref rest @ ..] => {
                let rest = &mut &*rest;
                let (sizes, code, path) = (part(rest)?, part(rest)?, part(rest)?);
                let block = BlockCode { name, address, object: 0, file_offset, sizes, code };
                Self::Define { block, path }
            }
            [1, number, used, ref rest @ ..] => {
                Self::Entered { number, used: used as u8, arguments: *rest.first_chunk()? }
            }
            [2, result] => Self::Returned(result as i64),
            [3, ticket] => Self::Forked(ticket as u32),
            [4, mark, address, length] => {
                Self::Mark { mark: Mark::from_number(mark)?, address, length }
            }
            [5] => Self::LoopEnded,
            [6, position, flag, ref rest @ ..] => {
                Self::Register { position, is_initial: flag != 0, bytes: part(&mut &*rest)? }
            }
            [7, address, length, flag] => {
                Self::KernelReads { address, length, is_undescribed: flag != 0 }
            }
            [8, address, length, flag] => {
                Self::KernelWrote { address, length, is_random: flag != 0 }
            }
            [9, address, length, flag] => Self::Shared { address, length, is_file: flag != 0 },
            [10, signal, address] => Self::Handler { signal, address },
            [11, address, length] => Self::SignalStack { address, length },
            [12, address, ref rest @ ..] => Self::Stored { address, bytes: part(&mut &*rest)? },
            [20, mark, address, length] => {
                Self::Requested { mark: Mark::from_number(mark)?, address, length }
            }
            [21, address, ref rest @ ..] => Self::SetBits { address, bits: part(&mut &*rest)? },
            [22, flag] => Self::Mutes(flag != 0),
            [23, result] => Self::Answered(result),
            [24, mailbox, ref rest @ ..] => {
                Self::Asks { mailbox, question: Question::from_words(rest)? }
            }
            [25, ref rest @ ..] => Self::Becomes { path: part(&mut &*rest)? },
            _ => return None,
        })
    }
}

fn part<'a>(words: &mut &'a [u64]) -> Option<&'a [u8]> {
    let length = usize::try_from(*words.split_off_first()?).ok()?;
    cast_slice(words.split_off(..length.div_ceil(8))?).get(..length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_come_back_as_they_were_written() {
        let (sizes, code) = (&[1, 2][..], &[0x90, 0x0f, 0x05][..]);
        let block = BlockCode { name: 7, address: 0x1000, object: 0, file_offset: 9, sizes, code };
        let messages = [
            Message::Define { block, path: b"/my keys/lib.so" },
            Message::Entered { number: 1, used: 7, arguments: [1, 2, 3, 4, 5, u64::MAX] },
            Message::Returned(-4),
            Message::Register { position: 3, is_initial: true, bytes: &[9; 32] },
            Message::Asks { mailbox: 2, question: Question::Bits { address: 5, length: 6 } },
            Message::KernelWrote { address: 1, length: 2, is_random: true },
        ];
        let load = Transfer::by(511).at(0xab00_7fff_ffff_fff8, Shape::new(3, false));
        let mut words = vec![7, load.0, u64::MAX];
        messages.iter().for_each(|message| message.encode(|record| words.extend(record)));

        let mut records = Records(&words);
        let mut loads = Vec::new();
        let mut next = || records.next_after(|load, value| loads.push((load, value)), |_| panic!());
        assert_eq!(next(), Some(Record::Block(7)));
        assert_eq!((load.instruction(), load.address(), load.bytes()), (511, 0x7fff_ffff_fff8, 8));
        let decoded = std::iter::from_fn(next).map(|record| match record {
            Record::Message(words) => Message::decode(words).unwrap(),
            other => panic!("{other:?}"),
        });
        assert_eq!(Vec::from_iter(decoded), messages);
        assert_eq!(loads, [(load, u64::MAX)]);
    }

    #[test]
    fn sixteen_bytes_come_back_as_two_words() {
        let at =
            |address, shift, is_store| Transfer::by(5).at(address, Shape::new(shift, is_store));
        let words = [at(64, 4, false).0, 1, 2, at(96, 4, true).0, at(7, 0, false).0, 3, 9];
        let (mut loads, mut stores) = (Vec::new(), Vec::new());
        let next =
            Records(&words).next_after(|it, value| loads.push((it, value)), |it| stores.push(it));
        assert_eq!(next, Some(Record::Block(9)));
        assert_eq!(loads, [(at(64, 3, false), 1), (at(72, 3, false), 2), (at(7, 0, false), 3)]);
        assert_eq!(stores, [at(96, 3, true), at(104, 3, true)]);

        let (placed, length) = Records(&words).placed().unwrap();
        let places = placed.iter().map(|it| (it.transfer.address(), it.address_at, it.value_at));
        let expected =
            [(64, 0, Some(1)), (72, 0, Some(2)), (96, 3, None), (104, 3, None), (7, 4, Some(5))];
        assert_eq!((Vec::from_iter(places), length), (expected.into(), 6));
        assert_eq!(Records(&words[..6]).placed(), None);
    }
}
