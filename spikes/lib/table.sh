# shellcheck shell=bash
# The table of expected against found, and the queries that fill it.

rows=()
remarks=()
mismatches=0

# expect SUBJECT EXPECTED FOUND: adds a row, which matches when the two texts are equal.
expect() {
  local result=ok
  if [[ -z $2 || $2 != "$3" ]]; then
    result=MISMATCH
    mismatches=$((mismatches + 1))
  fi
  rows+=("$result"$'\t'"$1"$'\t'"$2"$'\t'"$3")
}

# Adds a line below the table, for what is measured but not judged.
remark() { remarks+=("$*"); }

# query FILTER [JQ ARGUMENTS]: applies FILTER, which may use report.jq, to the latest report.
query() {
  jq -r -L "${spikes:?}/lib" "${@:2}" "include \"report\"; $1" "${report:?}"
}

# expect_outcome SUBJECT EXPECTED: compares the verdict and every site of the latest report.
expect_outcome() { expect "$1" "$2" "$(query outcome)"; }

# marked_line FILE MARK: prints the FILE:LINE of the one line whose comment ends in "site: MARK".
marked_line() {
  local line
  line=$(grep -n "site: $2\$" "$1" | cut -d: -f1)
  [[ $line =~ ^[0-9]+$ ]] || die "$1 needs exactly one line marked 'site: $2'"
  echo "${1##*/}:$line"
}

print_table() {
  printf '%s\n' $'\tSubject\tExpected\tFound' "${rows[@]}" | jq -r -R -n '
    [inputs | split("\t")] | (transpose | map(map(length) | max)) as $widths
    | .[] | [., $widths] | transpose | map(.[0] + " " * (.[1] + 2 - (.[0] | length)))
    | add | sub(" +$"; "")'
  printf '%s\n' "" "${remarks[@]}" \
    "${name:?}: $((${#rows[@]} - mismatches)) of ${#rows[@]} rows match, in $SECONDS s"
  ((mismatches == 0)) || exit 1
}

# Joins the lines of its input as `listed` in report.jq does.
listed() { jq -r -R -n -L "$spikes/lib" 'include "report"; [inputs] | listed'; }
