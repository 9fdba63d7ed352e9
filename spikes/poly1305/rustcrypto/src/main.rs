//! RustCrypto's Poly1305: a control that we did not write.

use poly1305::universal_hash::KeyInit;
use poly1305::Poly1305;
use vestigia_marks::{next, public, secret};

fn main() {
    while next() {
        let mut key = [7u8; 32];
        secret(&mut key);
        let mut tag = Poly1305::new(&key.into()).compute_unpadded(&[b'm'; 100]);
        public(&mut tag[..]);
    }
}
