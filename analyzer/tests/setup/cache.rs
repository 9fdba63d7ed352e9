//! What the cache folder holds after each kind of setup.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use vestigia_isa::Isa;

use crate::host;
use crate::stand_in::StandIn;

const SOURCE: &str = "--source=q.tar.xz";

#[test]
fn later_targets_are_added_from_the_kept_source() {
    let source = StandIn::new();
    source.setup(&[SOURCE, "--arch", "ARM64"]).exits(0);
    fs::remove_file(source.scratch.path().join("q.tar.xz")).unwrap();
    source.setup(&["--arch", "arm,aarch64"]).exits(0);
    source.setup(&["--arch", "all", "--arch", "arm"]).exits(0);
    source.setup(&["--arch", "all"]).exits(0);
    assert_eq!(source.builds(), ["aarch64", "arm", "x86_64,riscv64,i386,ppc64le,riscv32"]);
    source.assert_cache_works(Isa::Riscv64);
}

#[test]
fn a_damaged_program_is_built_again_and_force_builds_all() {
    let source = StandIn::new();
    source.setup(&[SOURCE, "--arch=riscv64,arm"]).exits(0);
    source.scratch.write("cache/qemu/qemu-arm", "");
    source.setup(&[SOURCE, "--arch=riscv64,arm"]).exits(0);
    source.setup(&[SOURCE, "--arch=arm", "--force"]).exits(0);
    assert_eq!(source.builds(), ["riscv64,arm", "arm", "riscv64,arm"]);
}

#[test]
fn the_first_releases_cache_is_upgraded_with_all_its_targets() {
    let source = StandIn::new();
    for isa in [Isa::X86_64, Isa::Arm] {
        let banner = format!("echo qemu-{isa} version 10.0.13");
        source.scratch.script(&format!("cache/qemu/qemu-{isa}"), &banner);
    }
    let cache = source.scratch.path().join("cache");
    fs::set_permissions(cache, fs::Permissions::from_mode(0o700)).unwrap();
    source.setup(&[SOURCE, "--arch=x86_64"]).exits(0);
    assert_eq!(source.builds(), ["x86_64,arm"]);
    source.assert_cache_works(Isa::Arm);
}

#[test]
fn a_portable_cache_needs_no_avx2_and_stays_so() {
    let source = StandIn::new();
    let has_avx2 = fs::read_to_string("/proc/cpuinfo").unwrap().contains(" avx2 ");
    source.setup(&[SOURCE, "--arch=arm"]).exits(0);
    assert_eq!(source.last_build_needs_avx2(), has_avx2);
    fs::remove_file(source.scratch.path().join("q.tar.xz")).unwrap();
    source.setup(&["--arch=riscv64", "--portable"]).exits(0);
    assert!(!source.last_build_needs_avx2());
    source.setup(&["--arch=riscv64,i386"]).exits(0);
    assert!(!source.last_build_needs_avx2());
    assert_eq!(source.builds(), ["arm", if has_avx2 { "riscv64,arm" } else { "riscv64" }, "i386"]);
}

#[test]
fn a_cache_of_an_earlier_recipe_is_built_again_from_its_source() {
    let source = StandIn::new();
    source.setup(&[SOURCE, "--arch=riscv64,arm"]).exits(0);
    fs::remove_file(source.scratch.path().join("q.tar.xz")).unwrap();
    let record = fs::read(source.scratch.path().join("cache/qemu/source.json")).unwrap();
    let record: serde_json::Value = serde_json::from_slice(&record).unwrap();
    let earlier =
        serde_json::json!({"recipe": 1, "version": record["version"], "sha256": source.sha256});
    source.scratch.write("cache/qemu/source.json", earlier.to_string());
    source.setup(&["--arch=arm"]).exits(0);
    source.setup(&["--arch=arm"]).exits(0);
    assert_eq!(source.builds(), ["riscv64,arm"; 2]);
}

#[test]
fn a_cache_that_others_may_write_is_refused() {
    let source = StandIn::new();
    let cache = source.scratch.path().join("cache");
    fs::create_dir(&cache).unwrap();
    fs::set_permissions(cache, fs::Permissions::from_mode(0o777)).unwrap();
    source.setup(&[SOURCE]).refuses(&["only you can write to", "chmod go-w"]);
}

fn start(source: &StandIn, words: &[&str]) -> Child {
    let mut setup = source.command(&[&["setup", "--only=qemu", SOURCE], words].concat());
    setup.stderr(Stdio::piped()).spawn().unwrap()
}

/// Starts a setup, and returns once its build is waiting.
fn start_held(source: &StandIn, words: &[&str]) -> Child {
    source.scratch.write("hold", "");
    let (before, mut setup) = (source.builds().len(), start(source, words));
    while source.builds().len() == before {
        assert_eq!(setup.try_wait().unwrap(), None);
        std::thread::sleep(Duration::from_millis(10));
    }
    setup
}

fn release(source: &StandIn) {
    fs::remove_file(source.scratch.path().join("hold")).unwrap();
}

fn end(mut setup: Child, signal: Signal) {
    kill(Pid::from_raw(setup.id() as i32), signal).unwrap();
    assert_eq!(setup.wait().unwrap().code(), None);
}

#[test]
fn two_setups_at_once_build_once() {
    let source = StandIn::new();
    let (mut first, mut second) = (start_held(&source, &[]), start(&source, &[]));
    let mut said = BufReader::new(second.stderr.take().unwrap()).lines();
    assert_eq!(said.next().unwrap().unwrap(), "setup: waiting for another vestigia setup");
    release(&source);
    assert!(first.wait().unwrap().success() && second.wait().unwrap().success());
    assert_eq!(source.builds().len(), 1);
    source.assert_cache_works(host());
}

#[test]
fn an_interrupted_setup_leaves_a_working_cache_or_none() {
    let source = StandIn::new();
    end(start_held(&source, &[]), Signal::SIGINT);
    source.assert_nothing_is_left();

    release(&source);
    source.setup(&[SOURCE]).exits(0);
    end(start_held(&source, &["--force"]), Signal::SIGKILL);
    source.assert_cache_works(host());
    release(&source);
    source.setup(&[SOURCE, "--force"]).exits(0);
    assert_eq!(source.names_in("cache"), ["qemu", "setup.lock"]);
}
