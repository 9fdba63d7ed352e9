//! The Debian package.

use std::process::Command;

use crate::common::{Outcome, Scratch, project_root};

#[test]
fn the_package_finds_a_leak_with_its_own_binary_and_header() {
    let scratch = Scratch::new();
    let script = project_root().join("scripts/build-deb");
    let words = ["--binary", env!("CARGO_BIN_EXE_vestigia"), "--out", "out"];
    let package = scratch.tool(script.to_str().unwrap(), &words);
    scratch.tool("dpkg-deb", &["--extract", package.trim_end(), "root"]);
    let page = scratch.tool("zcat", &["root/usr/share/man/man1/vestigia-suite.1.gz"]);
    assert!(page.contains("\\-\\-shard"));
    let complete = "source root/usr/share/bash-completion/completions/vestigia
        COMP_WORDS=(vestigia sui) COMP_CWORD=1; _vestigia vestigia sui vestigia; echo $COMPREPLY";
    assert_eq!(scratch.tool("bash", &["-c", complete]), "suite\n");

    scratch.write(
        "h.c",
        "#include <vestigia.h>\nvolatile char box[256];
        int main(void) { unsigned char key = 0; vestigia_secret(&key, 1); box[key] = 1; }",
    );
    scratch.tool("gcc", &["-Iroot/usr/include", "h.c", "-o", "h"]);
    let mut check = Command::new(scratch.path().join("root/usr/bin/vestigia"));
    let outcome =
        Outcome::of(check.current_dir(scratch.path()).args(["check", "--secret=ones", "./h"]));
    assert!(outcome.exits(1).stdout.contains("1 address site"));
}
