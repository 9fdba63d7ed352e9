//! The commonest operations on words that are wholly known, as pointers and counters are.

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
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::word::Word;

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
            ];
            let plain = [And, Or, Xor, Not, Add, Sub, Carry, Equal, Below, Select];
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
}
