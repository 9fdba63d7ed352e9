//! Scalar subtraction, for each version of curve25519-dalek.

use curve25519_dalek::Scalar;
use vestigia_marks::{derived, draw, next, public};

fn main() {
    while next() {
        let mut seeds = [[3u8; 32], [5u8; 32]];
        draw(&mut seeds);
        let mut scalars = seeds.map(Scalar::from_bytes_mod_order);
        derived(&mut scalars);
        public(&mut (scalars[0] - scalars[1]));
    }
}
