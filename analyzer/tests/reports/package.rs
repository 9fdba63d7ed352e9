//! The Debian package and the release.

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

#[test]
fn a_release_finds_a_leak_and_a_division_with_its_own_qemu() {
    let scratch = Scratch::new();
    let script = project_root().join("scripts/build-release");
    let words = ["--binary", env!("CARGO_BIN_EXE_vestigia"), "--allow-avx2", "--out", "out"];
    let files = scratch.tool(script.to_str().unwrap(), &words);
    let file = |ending| files.lines().find(|name| name.ends_with(ending)).unwrap();
    scratch.tool("sh", &["-c", "cd out && sha256sum --check SHA256SUMS"]);
    scratch.tool("dpkg-deb", &["--extract", file(".deb"), "deb"]);
    scratch.tool("mkdir", &["un packed"]);
    scratch.tool("tar", &["-xf", file("linux.tar.gz"), "--strip-components=1", "-C", "un packed"]);
    scratch.tool("ln", &["-s", "un packed/bin/vestigia", "link"]);
    let libraries = scratch.tool("ldd", &["un packed/libexec/vestigia/qemu-arm"]);
    assert!(libraries.contains("libexec/vestigia/lib/libglib"), "{libraries}");

    scratch.build_text(
        "int main(void) { uint8_t key = 0; vestigia_secret(&key, 1); sink = key / (table[key] + 3); }",
        &[],
    );
    for (program, prefix) in [("link", "un packed"), ("deb/usr/bin/vestigia", "deb/usr")] {
        let notice =
            |name| scratch.tool("cat", &[&format!("{prefix}/share/doc/vestigia/qemu/{name}")]);
        assert!(notice("COPYING").contains("GNU GENERAL PUBLIC LICENSE"));
        let source = files.lines().find(|name| name.starts_with("out/qemu-")).unwrap();
        assert!(notice("SOURCE").contains(&source["out/".len()..]));

        // With no PATH and no cache, there is no other QEMU to find.
        let vestigia = |words: &[&str]| {
            let mut command = Command::new(scratch.path().join(program));
            command.env_clear().env("PATH", "").env("VESTIGIA_CACHE", "none");
            Outcome::of(command.current_dir(scratch.path()).args(words))
        };
        let report = vestigia(&["check", "--runs=4", "--format=json", "./h"]).exits(1).json();
        let mut classes = crate::column(&report["sites"], "class");
        classes.sort();
        assert_eq!(classes, ["address", "division"]);
        let said = vestigia(&["setup", "--only=qemu", "--arch=all"]).exits(0).stderr;
        assert_eq!(said.matches(&format!("{prefix}/libexec/vestigia/qemu-")).count(), 7, "{said}");
    }
}
