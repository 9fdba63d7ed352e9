//! Go, whose runtime brings threads, signals, moving stacks and a collector.

use std::path::Path;
use std::process::Command;

use vestigia::door::{Location, Objects};

use crate::answers::{Via, assert_answers};
use crate::common::{Outcome, Scratch, project_root};
use crate::run_fixed;

const HARNESS: &str = r#"package main

// #include "vestigia.h"
// #ifdef __x86_64__
// __attribute__((naked)) void like_the_vdso(void) { __asm__("nop; mov $228, %eax; syscall; ret"); }
// __attribute__((naked)) void looks_up(void) { __asm__("movzbl (%rdi), %eax; syscall; ret"); }
// __attribute__((naked)) void divides(void) { __asm__("div %edi; syscall; ret"); }
// #endif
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
    // A folder that is named as Go's own gets no exemption.
    let source = "src/runtime/h.go";
    std::fs::create_dir_all(scratch.path().join("src/runtime")).unwrap();
    scratch.write(source, HARNESS);
    let header = scratch.path().join("src/runtime/vestigia.h");
    std::fs::copy(project_root().join("include/vestigia.h"), header).unwrap();
    let mut go = Command::new("go");
    go.current_dir(scratch.path()).env("GOCACHE", scratch.path().join("cache"));
    Outcome::of(go.args(["build", "-o", "h", source])).exits(0);
    assert_answers(HARNESS, "h.go", Via::Builtin, &run_fixed(&scratch));

    if cfg!(target_arch = "x86_64") {
        assert_scheduled_code_is_known(&scratch);
    }

    // Its runs never agree, so the verdict is taint's.
    let one_line = HARNESS.replace(
        "\tdigests := make",
        "\tif sha256.Sum256(key); len(key) > 0 { return }\n\tdigests := make",
    );
    scratch.write(source, one_line);
    Outcome::of(&mut go).exits(0);
    scratch.analyse(Via::Check, &[]).exits(0);
}

/// No run is sure to start a thread in the region, or to be preempted there.
fn assert_scheduled_code_is_known(scratch: &Scratch) {
    let (program, objects) = (scratch.path().join("h"), Objects::default());
    let file = objects.open(&program).unwrap();
    let function = |name, object: Option<&Path>| {
        let listing = file.listing_around(file.symbol_addresses(&[name])[0], 10_000).into_iter();
        let object = object.map(Into::into);
        let decoded = |(offset, _)| {
            (Location { object: object.clone(), offset }, file.instruction_at(offset).unwrap())
        };
        Vec::from_iter(listing.map(decoded))
    };
    let runtime = function("runtime.mstart0", Some(&program));
    let scheduled = |code: Vec<_>| {
        let ran = code.iter().chain(&runtime).map(|(at, instruction)| (at, instruction));
        let all = objects.scheduled_by_go(ran.collect());
        let texts = code.iter().filter(|it| all.contains(&it.0)).map(|it| &it.1.text);
        Vec::from_iter(texts.filter_map(|text| text.split(' ').next()).filter(|it| *it != "nop"))
            .join(" ")
    };
    for name in ["threadentry", "crosscall_amd64"] {
        assert_eq!(scheduled(function(name, Some(&program))[..1].into()), "push");
    }
    let hash = function("crypto/sha256.Sum256", Some(&program));
    assert_eq!(scheduled(hash), "mov mov mov call mov mov mov jmp");
    assert_eq!(scheduled(function("main.main", Some(&program))), "call jmp");
    assert_eq!(scheduled(function("like_the_vdso", None)), "mov syscall ret");
    assert_eq!(scheduled(function("like_the_vdso", Some(&program))), "");
    assert_eq!(scheduled(function("crypto/sha256.Sum256", None)), "");
    assert_eq!(["looks_up", "divides"].map(|name| scheduled(function(name, None))), [""; 2]);
}
