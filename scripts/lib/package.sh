# shellcheck shell=bash
# What the tarball and the Debian package both hold. A `prefix` is laid out as /usr is.

: "${project_root:?}"

# Writes standard input to the given file.
put() { install -D -m 644 /dev/stdin "$1"; }

add_vestigia() {
  local prefix=$1 binary=$2
  local vestigia=$prefix/bin/vestigia share=$prefix/share
  install -D -s "$binary" "$vestigia"
  "$vestigia" header | put "$prefix/include/vestigia.h"
  "$vestigia" completions bash | put "$share/bash-completion/completions/vestigia"
  "$vestigia" completions zsh | put "$share/zsh/vendor-completions/_vestigia"
  "$vestigia" completions fish | put "$share/fish/vendor_completions.d/vestigia.fish"
  "$vestigia" man "$share/man/man1"
  gzip -9n "$share"/man/man1/*.1
  install -D -m 644 -t "$share/doc/vestigia" "$project_root"/docs/*.{md,png,yml} "$project_root"/LICENSE-*
  install -D -t "$share/vestigia/scripts" "$project_root"/scripts/{build-qemu,fetch-valgrind-arm64}
  put "$share/vestigia/scripts/lib/common.sh" <"$project_root/scripts/lib/common.sh"
  put "$share/doc/vestigia/copyright" <<'END'
vestigia is under the GNU General Public License, version 2 or later: see LICENSE-GPL-2.0.
vestigia.h is under the MIT licence: see LICENSE-MIT.
END
}

# Prints a field of the record that `vestigia setup` left in the given folder of QEMUs.
qemu_source() { sed -n "s/^ *\"$2\": \"\(.*\)\",\{0,1\}\$/\1/p" "$1/source.json"; }

# Prints the name under which the source of the QEMUs in the given folder is published.
qemu_source_name() {
  local ending
  case $(od -An -N2 -tx1 "$1/source.archive") in
    " fd 37") ending=.xz ;;
    " 1f 8b") ending=.gz ;;
    " 42 5a") ending=.bz2 ;;
  esac
  echo "qemu-$(qemu_source "$1" version)-source.tar${ending:-}"
}

# Adds the QEMUs in `folder` where vestigia looks for them, with what their licence asks for.
add_qemus() {
  local prefix=$1 folder=$2 notices=$1/share/doc/vestigia/qemu sha256
  [ -f "$folder/source.json" ] || die "$folder holds no QEMU that \`vestigia setup\` built"
  sha256=$(qemu_source "$folder" sha256)
  [ "$(sha256sum <"$folder/source.archive")" = "$sha256  -" ] ||
    die "$folder lacks the source of its QEMUs: run \`vestigia setup --force\`"
  if grep -q '"needs_avx2": true' "$folder/source.json"; then
    say "warning: the QEMUs of $folder run only on a processor with AVX2"
  fi
  install -D -t "$prefix/libexec/vestigia" "$folder"/qemu-*
  mkdir -p "$notices"
  tar -xf "$folder/source.archive" -C "$notices" --strip-components=1 --no-same-owner --no-same-permissions \
    --occurrence --wildcards --no-wildcards-match-slash '*/COPYING' '*/COPYING.LIB' '*/LICENSE'
  put "$notices/SOURCE" <<END
The programs in libexec/vestigia are QEMU $(qemu_source "$folder" version), which is under the GNU General Public
License, version 2. LICENSE and COPYING, beside this file, give its terms.

Their complete source is $(qemu_source_name "$folder"), which is published with this release.
Its SHA-256 is $sha256.
\`vestigia setup --arch all --source THAT-FILE\` builds them, by the steps in vestigia's
analyzer/src/setup/compile.rs.

For three years from the day that you received this release, we will give anyone a complete
machine-readable copy of the source of vestigia, of these programs and of any library that comes
with them, for no more than the cost of doing so. Write to $(maintainer).
END
}

maintainer() { echo "${DEBFULLNAME:-vestigia} <${DEBEMAIL:-root@localhost}>"; }
