# shellcheck shell=bash
# shellcheck disable=SC2154,SC2317 # lib/common.sh sets project_root; `ratio` calls the steps
# The built-in taint with one secret, from start to end, against memcheck with origins. It uses the
# helpers of traces.sh and taint.sh. ARM64_SYSROOT names a folder with Debian's arm64 libsodium-dev
# and C library unpacked in it.

one_secret() { "$vestigia" run --secret fixed --taint "$@"; }

bench_builtin() {
  local vestigia=$1 folder=$2 libraries=${ARM64_SYSROOT:-}/usr/lib/aarch64-linux-gnu kilobytes
  build_harness short libraries/sodium_x25519.c -lsodium
  build_harness scalar bench/x25519_long.c -lsodium
  build_harness vector bench/sodium_bulk.c -lsodium
  ratio "built-in taint, X25519 (target 0.5)" 1 "one_secret builtin -- ./short" "memcheck ./short"
  ratio "600 portable X25519s (target 0.67)" 1 "one_secret builtin -- ./scalar 600" "memcheck ./scalar 600"
  ratio "32 MB of ChaCha20-Poly1305, AVX2 (target 0.67)" 1 "one_secret builtin -- ./vector" "memcheck ./vector"

  taint_measure 0 "$folder" "$vestigia" run --taint builtin --secret fixed --timeout 10m \
    --format json -o long.json -- ./scalar 1850 >usage.long
  read -r _ _ kilobytes <usage.long
  echo "$(sed -n 's/.*"instructions_followed": \([0-9]*\).*/\1/p' long.json) instructions:" \
    "$((kilobytes * 1024 / 1000000)) MB at the peak (target 256 MB)"

  if [ ! -f "$libraries/libsodium.a" ]; then
    echo "X25519 on aarch64: not measured, since ARM64_SYSROOT has no libsodium"
    return
  fi
  install_packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross
  "$vestigia" setup --arch aarch64 --install-packages 2>/dev/null
  aarch64-linux-gnu-gcc -O2 -g -I"$project_root/include" -idirafter "$ARM64_SYSROOT/usr/include" -o foreign \
    "$project_root/harness-c/libraries/sodium_x25519.c" "$libraries/libsodium.a"
  ratio "X25519 on aarch64, against memcheck under QEMU (target 0.1)" 1 \
    "one_secret builtin -- ./foreign" "one_secret memcheck -- ./foreign"
}

# The same on long runs of other code. The names without a library's are OpenSSL's.
bench_primitives() {
  local vestigia=$1 name
  install_packages libbearssl-dev libssl-dev
  build_harness h bench/primitives.c -lcrypto -lsodium -lbearssl
  for name in aes-256-gcm chacha20 sha256 sha512 sha3-256 sodium-{blake2b,ed25519} bearssl-{aes,p256}; do
    ratio "$name" 1 "one_secret builtin -- ./h $name" "memcheck ./h $name"
  done
}

# libsecp256k1's own constant-time test, with each tool in valgrind's place.
bench_ctgrind() {
  local vestigia=$1 folder=$2
  # shellcheck source=spikes/lib/sources.sh
  source "$project_root/spikes/lib/sources.sh"
  # shellcheck source=spikes/lib/secp256k1.sh
  source "$project_root/spikes/lib/secp256k1.sh"
  install_packages autoconf automake libtool make
  build_ctime_tests "$folder" "$(gcc -dumpmachine)" >"$folder/log" 2>&1
  export LD_LIBRARY_PATH=$PWD/.libs
  ratio "libsecp256k1's ctime_tests (target 1.0)" 1 "in_place .libs/ctime_tests" "memcheck .libs/ctime_tests"
}

in_place() { "$vestigia" valgrind --error-exitcode=1 "$@"; }
