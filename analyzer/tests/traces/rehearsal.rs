//! A rehearsal goes back to the first mark, and must leave nothing of its own run behind.

use vestigia::isa::Isa;

use crate::answers::{Via, assert_answers, built, holds};
use crate::common::Scratch;

/// It leaks, and exits 0, only if memory and registers are as the setup left them.
const SPOILS_ITS_SETUP: &str = "#include \"case.h\"
    static unsigned calls; static uint8_t wiped[3 << 12];
    int main(int count, char **words) {
      memset(wiped, 0xff, sizeof wiped);
      double kept = count * 1.5; unsigned long sum = strlen(words[0]);
      AROUND {
        uint8_t k[2] = {0};
        vestigia_secret(k, 2);
        sink = table[k[0] & wiped[6000]]; // leak: address
        if (count > 1) memset(wiped, 0, sizeof wiped); else wiped[6000] = 0;
        for (int i = 0; i < 5; i++) kept += ++calls, sum = sum * 3 + sink;
        vestigia_public(&calls, sizeof calls);
        if (calls == 5 && (kept != count * 1.5 + 15 || sum != 729)) abort();
      }
      return calls % 5;
    }";

fn starts_afresh_on_every_isa(around: &str) {
    let source = SPOILS_ITS_SETUP.replace("AROUND", around);
    // A long `memset` on aarch64 zeroes cache lines, which QEMU does not show.
    for (isa, arguments) in
        Isa::ALL.into_iter().map(|isa| (isa, &[][..])).chain([(Isa::Aarch64, &["wipe"][..])])
    {
        let scratch = Scratch::new();
        scratch.write("h.c", &source);
        scratch.compile(&format!("{}-gcc", isa.triple()), &["-O2", "h.c"]);
        scratch
            .vestigia(&[&["record", "--runs", "8", "-j", "2", "--", "./h"], arguments].concat())
            .exits(0);
        assert_answers(&source, "h.c", Via::Diff, &scratch.diff());
    }
}

#[test]
fn runs_after_a_rehearsal_start_as_cold_ones_do() {
    starts_afresh_on_every_isa("");
}

#[test]
fn a_pass_after_a_rehearsal_is_still_the_first() {
    starts_afresh_on_every_isa("while (vestigia_next())");
}

#[test]
fn a_loop_gives_one_report_from_any_lane_with_or_without_a_rehearsal() {
    let scratch = built(
        "int main(void) { int cached = 0; while (vestigia_next()) {
           uint8_t k = 0; vestigia_secret(&k, 1); if (!cached++) sink = table[k]; } }",
    );
    // With eight lanes, sixteen secrets are too few for a rehearsal.
    let [cold, alone, shared] = ["8", "1", "3"]
        .map(|jobs| scratch.analyse(Via::Diff, &["--runs", "16", "-j", jobs]).exits(1).json());
    assert_eq!([&alone, &shared], [&cold; 2]);
}

/// The rounding mode is in no register that a mark can park.
#[test]
fn a_rehearsal_that_changes_the_run_is_dropped() {
    let text = "#include <xmmintrin.h>
        int main(void) { AROUND {
          uint8_t k = 0;
          vestigia_secret(&k, 1);
          if (_MM_GET_ROUNDING_MODE() == _MM_ROUND_NEAREST)
            sink = table[k]; // leak: address
          _MM_SET_ROUNDING_MODE(_MM_ROUND_UP);
          vestigia_public(&k, 1);
        } }";
    for around in ["", "while (vestigia_next())"] {
        holds(Via::Diff, &text.replace("AROUND", around), &["-j", "2"]);
    }
}

#[test]
fn a_pass_that_never_ends_times_out() {
    built("int main(void) { while (vestigia_next()) { int k = 0; vestigia_secret(&k, 4); for (;;); } }")
        .record(&["--timeout", "2", "-j", "2"])
        .refuses(&["fixed", "--timeout"]);
}
