//! The audited region, and errors that no secret may have caused.

use crate::{harness, quick, run_fixed, sites};

const LOOK: &str = "NOINLINE static void look(volatile uint8_t *at) { sink = table[*at]; }\n";

/// Runs `body` with `garbage`, an uninitialised byte. The control needs memcheck's own `malloc`.
fn with_garbage(body: &str) -> crate::Outcome {
    let main = format!("int main(void) {{ volatile uint8_t *garbage = malloc(1); {body} }}");
    run_fixed(&harness(&format!("{LOOK}{main}"), &[]))
}

#[test]
fn an_error_before_the_region_is_listed_apart() {
    let report = with_garbage("look(garbage); MARK;").exits(0).json();
    assert_eq!(report["other_errors"][0]["kind"], "UninitValue");
}

#[test]
fn an_uninitialised_value_in_the_region_is_a_doubt() {
    let outcome = with_garbage("MARK; *garbage ^= 1; look(garbage);").refuses(&["uninitialised"]);
    assert_eq!(sites(&outcome), [""; 0]);
    assert_eq!(outcome.json()["doubts"][0]["at"][0][0]["function"], "look");
}

#[test]
fn the_control_finds_a_leak_that_merged_into_an_earlier_error() {
    let outcome = with_garbage(
        "for (volatile int i = 0; i < 3; i++) { if (i == 1) { MARK; *garbage = key[0]; } look(garbage); }",
    );
    assert_eq!(sites(&outcome), ["address look:3 x2"]);
    assert_eq!(outcome.json()["other_errors"][0]["count"], 1);
}

#[test]
fn the_region_ends_with_the_pass() {
    let outcome = quick(&format!(
        "{LOOK}int main(void) {{
          for (volatile int i = 0; i < 3; i++) {{ if (i < 2 && vestigia_next()) MARK; look(key); }}
          LEAK;
        }}"
    ));
    assert_eq!(sites(&outcome), ["address look:3 x1"]);
    assert!(outcome.stderr.contains("after the vestigia_next loop"), "{outcome:?}");
}

#[test]
fn a_thread_that_outlives_the_pass_is_still_audited() {
    let outcome = quick(
        "#include <pthread.h>
        static volatile int is_over;
        static void *work(void *unused) { while (!is_over) usleep(1000); LEAK; return unused; }
        int main(void) {
          pthread_t thread;
          while (vestigia_next()) { MARK; pthread_create(&thread, NULL, work, NULL); }
          is_over = 1;
          pthread_join(thread, NULL);
        }",
    );
    assert_eq!(sites(&outcome), ["address work:5 x1"]);
}

#[test]
fn a_second_loop_is_never_passed_over_in_silence() {
    quick(
        "int main(void) { while (vestigia_next()) MARK; while (vestigia_next()) { MARK; LEAK; } }",
    )
    .refuses(&["second vestigia_next loop"]);
}

#[test]
fn a_thousand_errors_hide_no_later_leak() {
    let outcome = quick(
        "#define TEN(x) x x x x x x x x x x
        int main(void) {
          volatile uint8_t garbage[1];
          TEN(TEN(TEN(sink = table[garbage[0]]; sink = table[garbage[0]];)))
          MARK; LEAK;
        }",
    );
    assert_eq!(sites(&outcome), ["address main:7 x1"]);
}
