//! Three uses of a Penumbra secret key. The argument names the one to audit.

use decaf377::Fr;
use decaf377_ka::Secret;
use decaf377_rdsa::{SigningKey, SpendAuth};
use vestigia_marks::{derived, draw, next, public};

/// Not every byte string is a scalar, so the run's secret is only a seed.
fn draw_scalar() -> Fr {
    let mut seed: [u8; 32] = std::array::from_fn(|index| 7 * index as u8 + 3);
    draw(&mut seed);
    Fr::from_le_bytes_mod_order(&seed)
}

fn main() {
    // This also builds the lazy square-root tables, before anything is marked.
    let peer = Secret::new_from_field(Fr::from(5u64)).public();

    let root = std::env::args().nth(1).unwrap_or_default();
    while next() {
        let mut scalar = draw_scalar();
        match root.as_str() {
            "public_key" => {
                derived(&mut scalar);
                public(&mut Secret::new_from_field(scalar).public().0);
            }
            "key_agreement" => {
                derived(&mut scalar);
                let agreed = Secret::new_from_field(scalar).key_agreement_with(&peer);
                public(&mut agreed.expect("the peer's key is valid").0);
            }
            "spend_auth_sign" => {
                let mut key = SigningKey::<SpendAuth>::from(scalar);
                derived(&mut key);
                public(&mut key.sign_deterministic(b"a spend").to_bytes());
            }
            _ => panic!("name a root: public_key, key_agreement or spend_auth_sign"),
        }
    }
}
