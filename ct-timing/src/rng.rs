//! The generator behind the order bits, also handy for drawing inputs.

/// The splitmix64 generator. It is not cryptographic.
///
/// ```
/// let mut rng = ct_timing::Rng::new(7);
/// let key = rng.bytes(32);
/// rng.reseed(7);
/// assert_eq!(rng.bytes(32), key);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rng {
    state: u64,
}

impl Rng {
    /// Starts the stream that `seed` names.
    pub const fn new(seed: u64) -> Self {
        Self { state: seed }
    }

    /// Jumps to the start of the stream that `seed` names, without allocating.
    pub fn reseed(&mut self, seed: u64) {
        self.state = seed;
    }

    /// Returns the next 64 bits.
    pub fn next_u64(&mut self) -> u64 {
        self.state = self.state.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mut mixed = self.state;
        mixed = (mixed ^ (mixed >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        mixed ^ (mixed >> 31)
    }

    /// Overwrites `buffer` with little-endian outputs. A partly used output is not resumed.
    pub fn fill(&mut self, buffer: &mut [u8]) {
        for chunk in buffer.chunks_mut(8) {
            chunk.copy_from_slice(&self.next_u64().to_le_bytes()[..chunk.len()]);
        }
    }

    /// Returns `length` bytes, as [`fill`](Self::fill) would write them.
    pub fn bytes(&mut self, length: usize) -> Vec<u8> {
        let mut buffer = vec![0; length];
        self.fill(&mut buffer);
        buffer
    }
}
