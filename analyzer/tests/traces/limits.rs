//! Past a limit, a refusal needs little memory and little time. Below one, there is an answer.

use std::fs::File;
use std::process::Command;

use crate::answers::{built, sites};
use crate::common::{Outcome, Scratch};

const CLEAN: &str = "int main(void) { uint8_t k = 0; vestigia_secret(&k, 1); }";

/// Runs vestigia with a cap on each process's memory and CPU time.
fn capped(scratch: &Scratch, words: &[&str]) -> Outcome {
    let mut command = Command::new("prlimit");
    command.args(["--data=500000000", "--cpu=20", env!("CARGO_BIN_EXE_vestigia")]).args(words);
    Outcome::of(command.current_dir(scratch.path()))
}

#[test]
fn a_secret_that_is_too_long_or_too_many_secrets() {
    let scratch = built(CLEAN);
    let record = |option, value| capped(&scratch, &["record", option, value, "--", "./h"]);
    record("--secret", "file:/dev/zero").refuses(&["too long", "16 MiB"]);
    record("--runs", "1000000000000").refuses(&["--runs", "1000000"]);
    scratch.build_text("int main(void) { char k; vestigia_secret(&k, 1ul << 40); }", &[]);
    record("-j", "2").refuses(&["the limit is 64 MiB"]);
}

#[test]
fn a_trace_that_is_too_large() {
    let scratch = built(CLEAN);
    scratch.record(&["--secret", "ones"]).exits(0);
    let trace = File::options().write(true).open(scratch.path().join("b.trace")).unwrap();
    trace.set_len(65 << 30).unwrap();
    capped(&scratch, &["diff", "b.trace"]).refuses(&["past the limit of 64 GiB", "--runs"]);
}

#[test]
fn calls_nest_as_deeply_as_the_stack_allows() {
    let scratch = built(
        "static uint8_t k[2];
         NOINLINE void inner(void) { sink = table[k[0]]; }
         NOINLINE void down(long n) { if (n) down(n - 1); else inner(); sink = 1; }
         int main(int count, char **words) { vestigia_secret(k, 2); down(atol(words[1])); sink = table[k[1]]; }",
    );
    let record = |depth| capped(&scratch, &["record", "-j2", "--runs", "40", "--", "./h", depth]);
    record("-1").refuses(&["SIGSEGV"]);
    record("400000").exits(0);
    let report = capped(&scratch, &["diff", "-j2", "--format", "json", "b.trace"]).exits(1).json();
    let [deep, after] = sites(&report, "leak")[..] else { panic!("{report}") };
    assert_eq!([&deep["function"], &deep["stacks"][0][1]["function"]], ["inner", "down"]);
    assert_eq!(after["stacks"][0].as_array().unwrap().len(), 1, "{after}");
}

#[test]
fn files_that_nest_without_end() {
    let scratch = built(CLEAN);
    scratch.write("deep.toml", format!("allow = {}", "[".repeat(1 << 18)));
    scratch.write("deep.json", "{\"sites\":[".repeat(1 << 16));
    scratch.write("deep.xml", format!("<valgrindoutput>{}", "<error><stack>".repeat(1 << 18)));
    capped(&scratch, &["suite", "deep.toml"]).refuses(&["deep.toml"]);
    capped(&scratch, &["check", "--allow", "deep.toml", "--", "./h"]).refuses(&["deep.toml"]);
    capped(&scratch, &["check", "--baseline", "deep.json", "--", "./h"]).refuses(&["deep.json"]);
    capped(&scratch, &["read", "deep.xml"]).refuses(&["deep.xml"]);
}
