//! The stream from the plugin to the built-in taint, which a wild pointer could fill with anything.
//!
//! Few raw words would mean anything, so most bytes stand for a likely word.
#![no_main]

use vestigia_fuzz::{Bytes, isa};
use vestigia_trace::stream::{Shape, Transfer};

const MESSAGE: u64 = 3 << 62;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut bytes = Bytes(input);
    let (isa, mut slots) = (isa(bytes.byte()), vec![(0, Vec::new())]);
    while !bytes.0.is_empty() {
        let word = match bytes.byte() {
            small @ ..200 => small.into(),
            length @ 200..224 => MESSAGE | u64::from(length - 200),
            shape @ 224..240 => {
                let instruction = Transfer::by((bytes.byte() % 4).into());
                instruction.at(bytes.byte().into(), Shape::new(shape & 7, shape & 8 != 0)).0
            }
            thread @ 240..248 => {
                slots.push((u32::from(thread - 240), Vec::new()));
                continue;
            }
            // A length in this range is sound, and only takes long.
            248.. => Some(bytes.word()).filter(|it| !(1 << 16..=1 << 31).contains(it)).unwrap_or(0),
        };
        slots.last_mut().into_iter().for_each(|(_, words)| words.push(word));
    }
    vestigia::door::follow_stream(isa, &slots);
});
