# shellcheck shell=bash
# libsecp256k1 as the constant-time control, and three mutants of a toy signer of our own.
: "${here:?}" "${scratch:?}" "${host_isa:?}"

isas=(x86_64 aarch64 riscv64 arm)
need_compilers "${isas[@]}"
compilers=(gcc)
if with_clang; then
  need_packages clang-16
  compilers+=(clang-16)
fi
[ "$host_isa" = aarch64 ] || need_script fetch-valgrind-arm64

# The crate carries libsecp256k1 0.4.1 with a prefix on each name, which this copy drops.
crate=$(cargo metadata --locked --format-version 1 --manifest-path "$here/library/Cargo.toml" |
  jq -r '.packages[] | select(.name == "secp256k1-sys") | .manifest_path')
library=$scratch/libsecp256k1
cp -r --no-preserve=mode "${crate%/*}/depend/secp256k1" "$library"
find "$library" -name '*.[ch]' -exec sed -i 's/rustsecp256k1_v0_10_0_/secp256k1_/g' {} +
compile gcc "$host_isa" -O2 -w -DENABLE_MODULE_ECDH -DUSE_EXTERNAL_DEFAULT_CALLBACKS \
  -DECMULT_WINDOW_SIZE=8 -I "$library/include" "$here/library.c" \
  "$library"/src/{secp256k1,precomputed_ecmult,precomputed_ecmult_gen}.c -o "$scratch/library"

for root in public_key ecdh; do
  audit "libsecp256k1 $root" check -- "$scratch/library" "$root"
  expect_outcome "libsecp256k1 $root" clean
done

# The library's own test declassifies these two, with a mark on the line before each branch.
validity_branches=$(
  grep -n -A1 -E 'secp256k1_declassify\(ctx, &(is_nonce_valid|ret),' "$library/src/secp256k1.c" |
    sed -n -E 's/^([0-9]+)- +if \((is_nonce_valid|ret)\) .*/control secp256k1.c:\1/p' | listed
)
audit "libsecp256k1 sign" check -- "$scratch/library" sign
expect_outcome "libsecp256k1 sign" "leak: $validity_branches"
expect "libsecp256k1 sign, function" secp256k1_ecdsa_sign_inner "$(query '[.sites[].function] | listed')"

for compiler in "${compilers[@]}"; do
  for isa in "${isas[@]}"; do
    for level in -O0 -O2; do
      build="$compiler $level $isa"
      for mutated in 0 1; do
        compile "$compiler" "$isa" "$level" "-DMUTATED=$mutated" "$here/mutants.c" -o "$scratch/$mutated"
        execute "$isa" "$scratch/$mutated" self-test || die "$build computes a wrong point"
      done
      audit "$build, original" check -- "$scratch/0"
      original=$(query outcome)

      audit "$build, mutants" check -- "$scratch/1"
      s2=$(offsets_of branch "$isa" "$scratch/1" s2_select | listed)
      s3=$(offsets_of branch "$isa" "$scratch/1" s3_xor | listed)
      # shellcheck disable=SC2016 # jq's variables
      expect "$build" "clean; S1 address $(marked_line "$here/mutants.c" S1); S2 $s2; S3 $s3" \
        "$original; $(query '
          def branches($name): [leaks | select(.function == $name and .class == "control").offset];
          (branches("s2_select") + branches("s3_xor")) as $judged
          | [.sites[] | select(.offset | IN($judged[]) | not) | "\(.class) \(place)"] as $others
          | "S1 \($others | listed); S2 \(branches("s2_select") | listed); S3 \(branches("s3_xor") | listed)"')"
    done
  done
done
remark "Each build: the original's verdict; every site of the mutants outside S2 and S3;"
remark "then the branches of S2 and S3, expected from objdump and found by vestigia."
