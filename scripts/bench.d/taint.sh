# shellcheck shell=bash
# Benchmarks of `vestigia run` and `vestigia read`. Source this after lib/common.sh. Each
# function takes the vestigia binary and a scratch folder. They need libsodium-dev and GNU time.

# Prints the wall seconds, CPU seconds and peak kilobytes of a command that must exit with $1.
taint_measure() {
  local expected=$1 folder=$2 status=0
  shift 2
  env time -q -f '%e %U %S %M' -o "$folder/usage" "$@" >/dev/null 2>"$folder/stderr" || status=$?
  [ "$status" = "$expected" ] || die "$1 exited with $status: $(cat "$folder/stderr")"
  awk '{ print $1, $2 + $3, $4 }' "$folder/usage"
}

# Prints the median, over the lines of a file, of one column divided by another.
taint_median_ratio() {
  awk -v a="$2" -v b="$3" '{ printf "%.2f\n", $a / $b }' "$1" | sort -n |
    awk '{ ratios[NR] = $1 } END { print ratios[int((NR + 1) / 2)] }'
}

# X25519 under `run`, against memcheck with origins on the same binary, in paired runs.
bench_taint_run() {
  local vestigia=$1 folder=$2 pairs=${3:-9} pair harness=$2/x25519
  # shellcheck disable=SC2154 # set by lib/common.sh
  cc -O2 -g -I"$project_root/include" -o "$harness" \
    "$project_root/harness-c/libraries/sodium_x25519.c" -lsodium
  for ((pair = 0; pair < pairs; pair++)); do
    {
      taint_measure 0 "$folder" valgrind -q --track-origins=yes "$harness"
      taint_measure 0 "$folder" "$vestigia" run --secret fixed -- "$harness"
      taint_measure 0 "$folder" "$vestigia" run -- "$harness"
    } >"$folder/pair"
    paste -s "$folder/pair"
  done >"$folder/pairs"
  echo "run, X25519, one secret: $(taint_median_ratio "$folder/pairs" 4 1)x bare memcheck (target: 1.5x)"
  echo "run, X25519, default secrets: $(taint_median_ratio "$folder/pairs" 7 1)x in wall time," \
    "$(taint_median_ratio "$folder/pairs" 8 2)x in CPU time"
}

# Prints 500 MB of memcheck's XML: errors at 2,000 instructions, each with callers of its own.
taint_generate_xml() {
  awk 'function frame(ip, name) {
    return sprintf("    <frame>\n      <ip>0x%X</ip>\n      <obj>/src/harness</obj>\n" \
      "      <fn>%s_%d</fn>\n      <dir>/src</dir>\n      <file>cipher.c</file>\n" \
      "      <line>%d</line>\n    </frame>\n", 1085440 + ip, name, ip, ip % 900 + 1)
  }
  BEGIN {
    print "<?xml version=\"1.0\"?>\n<valgrindoutput>\n<protocoltool>memcheck</protocoltool>"
    print "<args><vargv><arg>--track-origins=yes</arg></vargv><argv><exe>harness</exe></argv></args>"
    for (errors = 0; bytes < 500000000; errors++) {
      error = sprintf("<error>\n  <unique>0x%x</unique>\n  <tid>1</tid>\n  <kind>UninitValue</kind>\n" \
        "  <what>Use of uninitialised value of size 8</what>\n  <stack>\n", errors) \
        frame(errors % 2000 * 4, "round") frame(8000 + errors, "block") frame(900000, "main") \
        "  </stack>\n  <auxwhat>Uninitialised value was created by a client request</auxwhat>\n" \
        "  <stack>\n" frame(900100, "main") "  </stack>\n</error>\n"
      print error
      bytes += length(error) + 1
    }
    print "<status><state>FINISHED</state></status>\n<errorcounts>"
    while (errors--) printf "<pair><count>3</count><unique>0x%x</unique></pair>\n", errors
    print "</errorcounts>\n</valgrindoutput>"
  }'
}

bench_taint_read() {
  local vestigia=$1 folder=$2 seconds kilobytes
  taint_generate_xml >"$folder/large.xml"
  taint_measure 1 "$folder" "$vestigia" read --format json "$folder/large.xml" >"$folder/read"
  rm "$folder/large.xml"
  read -r seconds _ kilobytes <"$folder/read"
  echo "read, 500 MB of XML: $((kilobytes * 1024 / 1000000)) MB at the peak (target: 100 MB), $seconds s"
}
