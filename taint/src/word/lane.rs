//! The lanes of a word, and arithmetic on all of them at once.

use super::Word;

/// The width of the equal parts that an operation treats apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Lane {
    B8 = 8,
    B16 = 16,
    B32 = 32,
    B64 = 64,
}

impl Lane {
    /// The lane of `1 << size` bytes, as instructions encode it. Only two bits of `size` count.
    pub(crate) fn from_size(size: u32) -> Self {
        [Self::B8, Self::B16, Self::B32, Self::B64][size as usize & 3]
    }

    #[inline]
    pub(crate) fn bits(self) -> u32 {
        self as u32
    }

    /// The bits of the lowest lane.
    #[inline]
    pub(crate) fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// The low bits of `value`, in every lane.
    #[inline]
    pub(crate) fn repeat(self, value: u64) -> u64 {
        const LOWEST_BITS: [u64; 4] =
            [0x0101_0101_0101_0101, 0x0001_0001_0001_0001, 0x1_0000_0001, 1];
        (value & self.mask()) * LOWEST_BITS[(self.bits().trailing_zeros() as usize - 3) % 4]
    }

    /// The top bit of every lane.
    #[inline]
    pub(crate) fn signs(self) -> u64 {
        self.repeat(1) << (self.bits() - 1)
    }

    #[inline]
    pub(crate) fn add(self, a: u64, b: u64) -> u64 {
        if self == Self::B64 {
            return a.wrapping_add(b);
        }
        let signs = self.signs();
        ((a & !signs) + (b & !signs)) ^ ((a ^ b) & signs)
    }

    #[inline]
    pub(super) fn sub(self, a: u64, b: u64) -> u64 {
        !self.add(!a, b)
    }

    /// Fills each lane with its top bit.
    #[inline]
    pub(crate) fn spread_signs(self, bits: u64) -> u64 {
        ((bits & self.signs()) >> (self.bits() - 1)) * self.mask()
    }

    /// The top bit of each lane, moved together at the bottom.
    #[inline]
    pub(crate) fn gather_signs(self, bits: u64) -> u64 {
        // The product moves each sign to its own place at the top, and no two terms collide.
        let factor: u64 = match self {
            Self::B8 => 0x0002_0408_1020_4081,
            Self::B16 => 0x0000_2000_4000_8001,
            Self::B32 => 0x0000_0000_8000_0001,
            Self::B64 => 1,
        };
        (bits & self.signs()).wrapping_mul(factor) >> (64 - (64 >> self.bits().trailing_zeros()))
    }

    /// Fills each lane that has any bit set.
    #[inline]
    pub(crate) fn any(self, bits: u64) -> u64 {
        let below_signs = !self.signs();
        self.spread_signs(((bits & below_signs) + below_signs) | bits)
    }

    /// Applies `operation` to each lane of the operands in turn, zero-extended.
    #[inline(always)]
    pub(crate) fn each<const N: usize>(
        self,
        operands: [Word; N],
        operation: impl Fn([Word; N]) -> Word,
    ) -> Word {
        let mut joined = Word::known(0);
        for start in (0..64).step_by(self.bits() as usize) {
            let lanes = operands.map(|word| word.moved(|bits| bits >> start & self.mask()));
            let result = operation(lanes).moved(|bits| (bits & self.mask()) << start);
            joined.value |= result.value;
            joined.unknown |= result.unknown;
            joined.varies |= result.varies;
            joined.secret |= result.secret;
        }
        joined
    }
}
