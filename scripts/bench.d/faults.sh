# shellcheck shell=bash
# Counts of right answers under load and from damaged files. Each function takes the vestigia
# binary, and runs in a scratch folder.

# `check` on three constant-time libraries, with a spinning process for each core.
bench_clean_under_load() {
  local vestigia=$1 runs=${RUNS:-200} subject run clean
  install_packages libbearssl-dev libsecp256k1-dev
  keep_busy "$(nproc)"
  for subject in sodium_x25519:sodium bearssl_aes_ct64:bearssl secp256k1_pubkey:secp256k1; do
    build_harness h "libraries/${subject%:*}.c" "-l${subject#*:}"
    clean=0
    for ((run = 0; run < runs; run++)); do
      if "$vestigia" check -- ./h >/dev/null; then clean=$((clean + 1)); fi
    done
    echo "check, ${subject%:*}, all cores busy: $clean of $runs clean"
  done
}

# One trace, cut at 100 places and with a bit changed at 100 others.
bench_damaged_traces() {
  local vestigia=$1 size trial place byte status refused=0
  build_harness h libraries/sodium_x25519.c -lsodium
  "$vestigia" record -o whole.trace -- ./h
  "$vestigia" diff whole.trace >/dev/null
  size=$(stat -c %s whole.trace) RANDOM=1
  for ((trial = 0; trial < 200; trial++)); do
    place=$(((RANDOM << 15 | RANDOM) % size)) status=0
    cp whole.trace damaged.trace
    if ((trial % 2)); then
      truncate -s "$place" damaged.trace
    else
      byte=$(od -An -tu1 -j "$place" -N1 whole.trace)
      printf -v byte '\\x%02x' $((byte ^ 1 << RANDOM % 8))
      printf %b "$byte" | dd of=damaged.trace bs=1 seek="$place" conv=notrunc status=none
    fi
    "$vestigia" diff damaged.trace >/dev/null 2>&1 || status=$?
    refused=$((refused + (status == 2)))
  done
  echo "diff, a trace that is cut or has one bit changed: $refused of 200 refused"
}
