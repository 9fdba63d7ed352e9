//! What an operation gives where much is sure of its operands: that they are known, or secret.

use super::Op;

impl Op {
    /// The value that [`Op::compute`] gives for these, far more quickly. `None` for a rarer operation.
    #[inline(always)]
    pub(crate) fn on_known(&self, a: u64, b: u64, c: u64) -> Option<u64> {
        Some(match *self {
            Self::Field { rotation, mask } => a.rotate_right(rotation.into()) & mask,
            Self::Merge { rotations: [first, second], mask } => {
                a.rotate_right(first.into()) & mask | b.rotate_right(second.into()) & !mask
            }
            Self::SignedField { left, right } => ((a << left) as i64 >> right) as u64,
            Self::Rotate32(places) => (a as u32).rotate_right(places.into()).into(),
            Self::AddLanes(lane) => lane.add(a, b),
            Self::Mul => a.wrapping_mul(b),
            Self::SwapBytes => a.swap_bytes(),
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Not => !a,
            Self::Add => a.wrapping_add(b),
            Self::AddConstant(value) => a.wrapping_add(value),
            Self::Sub => a.wrapping_sub(b),
            Self::Carry => ((u128::from(a) + u128::from(b) + u128::from(c & 1)) >> 64) as u64,
            Self::Equal => (a == b).into(),
            Self::Below => (a < b).into(),
            Self::Select if a & 1 == 1 => b,
            Self::Select => c,
            _ => return None,
        })
    }

    /// Given some of the secret bits of the first two operands: some of the result's, and the bits of
    /// it that can be other than zero. If the two are equal, the result is the same whatever the rest.
    pub(crate) fn sure_secret(&self, a: u64, b: u64) -> [u64; 2] {
        match self {
            Self::Field { .. } | Self::Merge { .. } | Self::Rotate32(_) => {
                [(a, b), (!0, !0)].map(|(a, b)| self.on_known(a, b, 0).unwrap_or_default())
            }
            Self::Xor | Self::Add | Self::AddLanes(_) | Self::Sub | Self::SubLanes(_) => {
                [a | b, !0]
            }
            Self::Opaque(lane) => [lane.any(a | b), !0],
            _ => [0, !0],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::word::{Lane, Word};

    #[test]
    fn each_agrees_with_its_rule() {
        use Op::*;
        let rng = &mut fastrand::Rng::with_seed(0);
        for _ in 0..2000 {
            let [first, second] = [(); 2].map(|()| rng.u8(..64));
            let [a, b, c, mask] =
                [(); 4].map(|()| [0, 1, !0, 1 << 63, rng.u64(..)][rng.usize(..5)]);
            let with_constants = [
                Field { rotation: first, mask },
                Merge { rotations: [first, second], mask },
                SignedField { left: first, right: second },
                AddConstant(mask),
                Rotate32(first % 32),
                AddLanes(Lane::B32),
            ];
            let plain = [And, Or, Xor, Not, Add, Sub, Mul, SwapBytes, Carry, Equal, Below, Select];
            let words = [a, b, c].map(Word::known);
            for op in with_constants.into_iter().chain(plain) {
                let expected = op.compute(&words[0], &words[1], &words[2]);
                assert_eq!(
                    op.on_known(a, b, c).map(Word::known),
                    Some(expected),
                    "{op:?} {words:x?}"
                );
            }
        }
    }

    #[test]
    fn what_is_sure_to_be_secret_is_so() {
        use Op::*;
        let rng = &mut fastrand::Rng::with_seed(0);
        let mut bits = || [0, !0, !0, 0xffff_ffff, rng.u64(..), rng.u64(..)][rng.usize(..6)];
        for round in 0..5000 {
            let [a, b, c] = [(); 3].map(|()| {
                let (secret, varies, unknown) = (bits(), bits(), bits());
                let (varies, unknown) =
                    (secret | varies & bits(), secret | varies | unknown & bits());
                Word { value: bits() & !unknown, unknown, varies, secret }
            });
            let (rotation, mask, lane) =
                (round as u8 % 32, bits(), [Lane::B8, Lane::B32][round % 2]);
            let moves = [
                Field { rotation, mask },
                Merge { rotations: [rotation, 0], mask },
                Rotate32(rotation),
            ];
            for op in moves.into_iter().chain([
                Xor,
                Add,
                Sub,
                AddLanes(lane),
                SubLanes(lane),
                Opaque(lane),
                And,
            ]) {
                let [secret, possible] = op.sure_secret(a.secret & bits(), b.secret & bits());
                let word = op.compute(&a, &b, &c);
                assert_eq!(
                    [secret & !word.secret, word.greatest() & !possible],
                    [0; 2],
                    "{op:?} {a:x?} {b:x?}"
                );
            }
        }
    }
}
