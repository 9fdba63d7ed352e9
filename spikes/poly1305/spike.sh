# shellcheck shell=bash
# Four leaks planted in a Poly1305 of our own, in C and in Haskell, among two decoys.
: "${here:?}" "${scratch:?}" "${host_isa:?}"

need_compilers x86_64 aarch64
need_packages ghc
[ "$host_isa" = aarch64 ] || need_script fetch-valgrind-arm64

variants=(Release Reduction Comparison Clamping Multiply)
vectors=$here/rfc8439.txt

# judge LABEL VARIANT SOURCE HARNESS: every variant has the declassified result, and all but
# Release their one leak. Any other site, as in a decoy or in GHC's runtime, is a mismatch.
judge() {
  local accepted
  accepted="declassified $(marked_line "$4" Accepted)"
  case $2 in
    Release) expect_outcome "$1" "clean: $accepted" ;;
    Clamping) expect_outcome "$1" "leak: address $(marked_line "$3" "$2"), $accepted" ;;
    *) expect_outcome "$1" "leak: control $(marked_line "$3" "$2"), $accepted" ;;
  esac
}

# expect_vectors LABEL COUNTS: one count of passed vectors for each variant.
expect_vectors() {
  local all
  all=$(grep -c . "$vectors")
  expect "$1, RFC 8439 vectors" "${variants[*]/*/$all}" "${*:2}"
}

for isa in x86_64 aarch64; do
  passed=()
  for program in harness vectors; do
    compile gcc "$isa" -O2 -c "$here/c/$program.c" -o "$scratch/$program.o"
  done
  for variant in "${variants[@]}"; do
    compile gcc "$isa" -O2 "-DVARIANT=$variant" -c "$here/c/poly1305.c" -o "$scratch/poly1305.o"
    compile gcc "$isa" "$scratch"/{poly1305,vectors}.o -o "$scratch/vectors"
    compile gcc "$isa" "$scratch"/{poly1305,harness}.o -o "$scratch/$isa-$variant"
    passed+=("$(execute "$isa" "$scratch/vectors" <"$vectors")")
    audit "C $isa $variant" check -- "$scratch/$isa-$variant"
    judge "C $isa $variant" "$variant" "$here/c/poly1305.c" "$here/c/harness.c"
  done
  expect_vectors "C $isa" "${passed[@]}"
done

# The decoy is a real branch, which only the secrecy of the message separates from a leak.
audit "C, secret message" check -- "$scratch/$host_isa-Release" secret-message
expect "C $host_isa, secret message" "$(marked_line "$here/c/poly1305.c" ZeroBlock)" \
  "$(query '[leaks | place] | listed')"

passed=()
for variant in "${variants[@]}"; do
  # -V0 stops the runtime's timer, which would make every trace differ.
  ghc -v0 -O2 -g -Wall "-DVARIANT=$variant" -with-rtsopts=-V0 "-I${project_root:?}/include" \
    "-i$here/haskell" -outputdir "$scratch/ghc" "$here/haskell/Main.hs" -o "$scratch/haskell"
  passed+=("$("$scratch/haskell" vectors <"$vectors")")
  # Each trace holds a whole garbage collection, so few random secrets keep this quick.
  audit "Haskell $variant" check --runs 8 -- "$scratch/haskell"
  judge "Haskell $variant" "$variant" "$here/haskell/Poly1305.hs" "$here/haskell/Main.hs"
done
expect_vectors Haskell "${passed[@]}"

audit_crate RustCrypto "$here/rustcrypto"
expect_outcome "RustCrypto poly1305 0.8.0" clean
