# shellcheck shell=bash
# Published timing flaws that a compiler brought in or kept, each beside a fixed build.
: "${here:?}" "${scratch:?}" "${cargo_target:?}"
[ "${host_isa:?}" = x86_64 ] || die "the advisories are about x86_64 code, and need such a host"

need_compilers x86_64 riscv64 arm
# Divisions need a QEMU that reads registers.
[ -n "${VESTIGIA_QEMU:-}" ] || need_script build-qemu

# audit_level LABEL FOLDER OPT-LEVEL
audit_level() {
  CARGO_PROFILE_RELEASE_OPT_LEVEL=$3 audit_crate "$1" "$here/$2"
}

# A `clean` that did not look at divisions would prove nothing here.
expect_divisions() {
  expect "$1" "$2" \
    "$(query 'if any(.unchecked[]; . == "division") then "divisions unchecked" else outcome end')"
}

for level in 3 2 s z; do
  label="curve25519-dalek 4.1.2, opt-level $level"
  audit_level "$label" dalek/4.1.2 "$level"
  if [ "$level" = 3 ]; then
    expect_outcome "$label" "leak: control scalar.rs:183"
  else
    expect_outcome "$label" clean
  fi
done
audit_level "curve25519-dalek 4.1.3, opt-level 3" dalek/4.1.3 3
expect_outcome "curve25519-dalek 4.1.3, opt-level 3" clean

audit_level "pqc_kyber 0.7.1, opt-level z" kyber z
# expect_kyber FLAW CLASS PLACES
expect_kyber() {
  # shellcheck disable=SC2016 # jq's variable
  expect "pqc_kyber 0.7.1, opt-level z, $1" "$3" \
    "$(query '[leaks | select(.class == $class) | place] | sort | join(", ")' --arg class "$2")"
}
expect_kyber KyberSlash division "poly.rs:310, poly.rs:43, polyvec.rs:63"
expect_kyber Clangover control poly.rs:291
# rustc turns the masked copy of the rejection seed into a choice between two pointers.
expect_kyber "implicit rejection" address verify.rs:33
remark "pqc_kyber's program holds $(offsets_of division x86_64 "$cargo_target/release/kyber" | wc -l) divisions in all."

audit_level "pqc_kyber 0.7.1, opt-level 3" kyber 3
expect "pqc_kyber 0.7.1, opt-level 3, KyberSlash" none \
  "$(query '[(leaks | select(.class == "division") | place), (.unchecked[] | select(. == "division"))] | listed')"

# audit_c FILE COMPILER ISA LEVEL FIXED: also sets `label`.
audit_c() {
  label="$1, $2 $3 $4"
  [ "$5" = 0 ] || label+=", fixed"
  compile "$2" "$3" "$4" "-DFIXED=$5" "$here/$1" -o "$scratch/program"
  execute "$3" "$scratch/program" self-test || die "$label computes a wrong result"
  audit "$label" check -- "$scratch/program"
}

divide=$(marked_line "$here/divide.c" Divide)
for build in "x86_64 -Os" "riscv64 "{-O0,-O1,-O2,-O3,-Os}; do
  audit_c divide.c gcc "${build% *}" "${build#* }" 0
  expect_divisions "$label" "leak: division $divide"
done
audit_c divide.c gcc arm -Os 0
expect_divisions "$label" "leak: division $divide"
# The site is the call of the division routine, which libgcc gives two names.
expect "$label, call" \
  "$(disassemble arm "$scratch/program" round_to_bit | sed -n -E 's/^(\S+) bl .*<(__aeabi_uidiv|__udivsi3)>$/\1/p')" \
  "$(query '[leaks.offset] | listed')"
audit_c divide.c gcc x86_64 -O2 0
expect_divisions "$label" clean
for isa in x86_64 riscv64 arm; do
  audit_c divide.c gcc "$isa" -Os 1
  expect_divisions "$label" clean
done

with_clang || return 0
need_packages clang-14 clang-16
for level in -O1 -Os -Oz; do
  audit_c expand.c clang-16 x86_64 "$level" 0
  expect "$label" "leak: control in expand" "$(query 'outcome("in \(.function)")')"
  audit_c expand.c clang-16 x86_64 "$level" 1
  expect_outcome "$label" clean
  for compiler in clang-14 gcc; do
    audit_c expand.c "$compiler" x86_64 "$level" 0
    expect_outcome "$label" clean
  done
done
