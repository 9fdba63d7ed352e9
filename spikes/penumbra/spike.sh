# shellcheck shell=bash
# The known leaks of Penumbra's decaf377 crates, with each instrument on its own.
# shellcheck disable=SC2016 # jq's variables
: "${here:?}" "${scratch:?}" "${cargo_target:?}" "${reports:?}"

# build NAME DEBUG: a release build with that debug setting, and its .text beside it.
build() {
  CARGO_PROFILE_RELEASE_DEBUG=$2 cargo build --quiet --release --locked \
    --config profile.release.strip=false --config 'profile.release.split-debuginfo="off"' \
    --manifest-path "$here/Cargo.toml" --target-dir "$cargo_target"
  cp "$cargo_target/release/penumbra" "$scratch/$1"
  objcopy -O binary --only-section=.text "$scratch/$1" "$scratch/$1.text"
}

trace() {
  "$VESTIGIA" record -o "$scratch/trace" -- "$scratch/penumbra" "$1" 2>"$scratch/errors" ||
    die "$(cat "$scratch/errors")"
  audit "$1 traces" diff "$scratch/trace"
}

taint() { audit "$1 taint" run -- "$scratch/penumbra" "$1"; }

say "Building the harness"
build penumbra limited

TIMEFORMAT='%1R s (CPU: %1U s user, %1S s system)'
found=()
for root in public_key key_agreement spend_auth_sign; do
  for instrument in taint trace; do
    { time "$instrument" "$root" 2>&3; } 3>&2 2>"$scratch/time"
    expect "$root, $instrument" leak "$(query .verdict)"
    remark "$root, $instrument: $(query '[leaks] | length') sites in $(<"$scratch/time")"
    found+=("$report")
  done
done
report=$reports/penumbra.json
jq -s '{sites: map(.sites[])}' "${found[@]}" >"$report"

expect "Modulus compares" "mod.rs:565" "$(query '
  [leaks | own_frames | select(any(.function // "" | endswith("::is_geq_modulus")))[0]
   | select(.file // "" | endswith("biginteger/mod.rs")) | place] | listed')"

expect "Double-and-add" "64, 66" "$(query '
  [leaks | own_frames[] | select(.file // "" | endswith("twisted_edwards/mod.rs")).line] | listed')"

# lookups INSTRUMENT: the lines of sqrt_ratio_zeta from which it saw a secret address.
lookups() {
  query '[leaks | select(.class == "address" and .seen_by == [$instrument]) | .stacks[][]
    | select(.file // "" | endswith("ark_curve/invsqrt.rs")).line] | listed' --arg instrument "$1"
}
# Six hash lookups, each followed by a product of array entries, which is known by its first line.
expect "invsqrt lookups, traces" "113, 117, 118, 122, 125, 129, 133, 137, 142, 146, 152, 156" \
  "$(lookups diff)"
remark "invsqrt lookups that taint sees: $(lookups taint)"

while read -r label pattern; do
  expect "$label" "a site with a line" "$(query '
    if any(leaks | own_frames[]; .line and (.function // "" | test($pattern)))
    then "a site with a line" else "none" end' --arg pattern "$pattern")"
done <<'FUNCTIONS'
HashMap::get_inner                  ^hashbrown::.*::get_inner$
Projective::add_assign              ^<ark_ec::.*::Projective<P> as .*>::add_assign$
Element::vartime_compress_to_field  ::vartime_compress_to_field$
Projective::double_in_place         ^<ark_ec::.*::Projective<P> as .*>::double_in_place$
MontConfig::from_bigint             ::MontConfig::from_bigint$
Fr::add                             ^decaf377::.*::Fr::add$
Fr::mul                             ^decaf377::.*::Fr::mul$
Fq::mul                             ^decaf377::.*::Fq::mul$
Fq::square                          ^decaf377::.*::Fq::square$
Fr::from_le_bytes_mod_order         ^decaf377::.*::from_le_bytes_mod_order$
PrimeField::from_le_bytes_mod_order ^ark_ff::.*::from_le_bytes_mod_order$
TECurveConfig::mul_projective       ::mul_projective$
Fq::sqrt_ratio_zeta                 ::sqrt_ratio_zeta$
FUNCTIONS

say "Building it again, without line tables"
build bare false
likeness=different
if cmp -s "$scratch"/{penumbra,bare}.text; then likeness="the same"; fi
remark ".text is $likeness with and without line tables:" \
  "$(wc -c <"$scratch/penumbra.text") and $(wc -c <"$scratch/bare.text") bytes."
