//! A harness for two ways to compare tags. With no argument it takes the one that leaks.
//!
//!     vestigia cargo -p vestigia-marks --example compare
//!     vestigia cargo -p vestigia-marks --example compare -- accumulate

use std::hint::black_box;

type Tag = [u8; 256];

#[inline(never)]
fn stop_early(left: &Tag, right: &Tag) -> bool {
    left.iter().zip(right).all(|(left, right)| black_box(left) == right)
}

#[inline(never)]
fn accumulate(left: &Tag, right: &Tag) -> bool {
    black_box(left.iter().zip(right).fold(0, |bits, (left, right)| bits | (left ^ right))) == 0
}

fn main() {
    let equal = if std::env::args().len() > 1 { accumulate } else { stop_early };
    while vestigia_marks::next() {
        let mut tag = [7; 256];
        vestigia_marks::secret(&mut tag);
        let mut accepted = equal(&tag, &[7; 256]);
        // The peer learns whether its tag was accepted.
        vestigia_marks::public(&mut accepted);
    }
}
