//! Kyber-768 decapsulation.

use pqc_kyber::{decapsulate, derive, KYBER_CIPHERTEXTBYTES, KYBER_K, KYBER_SYMBYTES};
use vestigia_marks::{next, public, secret};

/// A vector of polynomials, each with 256 coefficients of 12 bits.
const VECTOR_BYTES: usize = KYBER_K * 384;

fn main() {
    let keys = derive(&[7; 64]).expect("the seed has 64 bytes");
    let ciphertext: [u8; KYBER_CIPHERTEXTBYTES] = std::array::from_fn(|index| (37 * index) as u8);
    while next() {
        // The secret vector and the rejection seed. The public key and its hash lie between them.
        let mut key = keys.secret;
        secret(&mut key[..VECTOR_BYTES]);
        secret(&mut key[keys.secret.len() - KYBER_SYMBYTES..]);
        public(&mut decapsulate(&ciphertext, &key).expect("the lengths are right"));
    }
}
