//! The marks for Rust, and `vestigia cargo`.

mod cargo;
#[path = "../common/mod.rs"]
mod common;
mod protocol;

use std::process::Command;

use common::{Outcome, Scratch, project_root};

/// A crate called `subject` that depends on the marks, with these files.
fn new_crate(manifest_tail: &str, files: &[(&str, &str)]) -> Scratch {
    let scratch = Scratch::new();
    let marks = project_root().join("harness-rs");
    let manifest = format!(
        "[package]\nname = 'subject'\nversion = '0.1.0'\nedition = '2021'\n\
         [dependencies]\nvestigia-marks = {{ path = {marks:?} }}\n{manifest_tail}"
    );
    scratch.write("Cargo.toml", manifest);
    for (name, text) in files {
        std::fs::create_dir_all(scratch.path().join(name).parent().unwrap()).unwrap();
        scratch.write(name, text);
    }
    scratch
}

/// Runs a command that starts cargo, apart from the build that these tests belong to.
fn isolated(scratch: &Scratch, command: &mut Command) -> Outcome {
    command.current_dir(scratch.path()).env("CARGO_HOME", scratch.path().join("home"));
    Outcome::of(command.env_remove("CARGO_TARGET_DIR").env_remove("LD_LIBRARY_PATH"))
}
