//! Go, whose runtime brings threads, signals, moving stacks and a collector.

use std::process::Command;

use vestigia::door::{Location, Objects};

use crate::answers::{Via, assert_answers};
use crate::common::{Outcome, Scratch, project_root};
use crate::run_fixed;

const HARNESS: &str = r#"package main

// #include "vestigia.h"
import "C"
import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"crypto/subtle"
	"runtime"
	"unsafe"
)

var table [256]byte
var sink byte

func main() {
	key := make([]byte, 32)
	C.vestigia_secret(unsafe.Pointer(&key[0]), 32)
	digests := make(chan [32]byte)
	go func() { digests <- sha256.Sum256(key) }()
	digest := <-digests
	runtime.GC()
	block, _ := aes.NewCipher(digest[:])
	gcm, _ := cipher.NewGCM(block)
	sealed := gcm.Seal(nil, make([]byte, 12), make([]byte, 300), nil)
	sink = byte(subtle.ConstantTimeCompare(sealed[:32], key))
	sink = table[sealed[299]] // leak: address
}
"#;

#[test]
fn only_the_lookup_of_a_go_program_is_a_site() {
    let scratch = Scratch::new();
    scratch.write("h.go", HARNESS);
    std::fs::copy(project_root().join("include/vestigia.h"), scratch.path().join("vestigia.h"))
        .unwrap();
    let mut go = Command::new("go");
    go.current_dir(scratch.path()).env("GOCACHE", scratch.path().join("cache"));
    Outcome::of(go.args(["build", "-o", "h", "h.go"])).exits(0);
    assert_answers(HARNESS, "h.go", Via::Builtin, &run_fixed(&scratch));

    assert_scheduled_code_is_known(&scratch);

    // Its runs never agree, so the verdict is taint's.
    let one_line = HARNESS.replace(
        "\tdigests := make",
        "\tif sha256.Sum256(key); len(key) > 0 { return }\n\tdigests := make",
    );
    scratch.write("h.go", one_line);
    Outcome::of(&mut go).exits(0);
    scratch.analyse(Via::Check, &[]).exits(0);
}

/// No run is sure to start a thread in the region, or to be preempted there.
fn assert_scheduled_code_is_known(scratch: &Scratch) {
    let (program, objects) = (scratch.path().join("h"), Objects::default());
    let file = objects.open(&program).unwrap();
    let entry = |name| file.symbol_addresses(&[name])[0];
    let place = |offset| Location { object: Some(program.as_path().into()), offset };
    let entries = ["runtime.mstart0", "threadentry", "crosscall_amd64"].map(entry).map(place);
    assert_eq!(objects.scheduled_by_go(&entries).len(), 3);

    let listing = file.listing_around(entry("crypto/sha256.Sum256"), 10_000);
    let scheduled = objects.scheduled_by_go(&Vec::from_iter(listing.iter().map(|it| place(it.0))));
    let texts = listing.iter().filter(|it| scheduled.contains(&place(it.0))).map(|it| &it.1);
    let mnemonics = texts.filter_map(|text| text.split(' ').next()).filter(|it| *it != "nop");
    assert_eq!(
        Vec::from_iter(mnemonics),
        ["mov", "mov", "mov", "call", "mov", "mov", "mov", "jmp"]
    );
}
