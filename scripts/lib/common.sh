# shellcheck shell=bash
# Helpers shared by the scripts. Source this file; do not run it.

# shellcheck disable=SC2034 # used by the scripts that source this file
project_root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck disable=SC2034
cache_folder=${VESTIGIA_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/vestigia}

say() { printf '%s\n' "$*" >&2; }

die() {
  say "error: $*"
  exit 2
}

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Installs those of the named Debian packages that are missing, and says so first.
install_packages() {
  local package missing=()
  command -v dpkg-query >/dev/null || die "this script needs Debian's apt; elsewhere, install: $*"
  for package in "$@"; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
      missing+=("$package")
  done
  [ "${#missing[@]}" -gt 0 ] || return 0
  say "Installing with apt: ${missing[*]}"
  as_root apt-get -qq update
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get -qq -o DPkg::Lock::Timeout=600 install --no-install-recommends "${missing[@]}" >/dev/null
}

# Prints the packages that compile C for each named ISA on this host.
compiler_packages() {
  local isa
  for isa in "$@"; do
    case $isa in
      "$(uname -m)") echo gcc libc6-dev ;;
      x86_64) echo gcc-x86-64-linux-gnu libc6-dev-amd64-cross ;;
      aarch64) echo gcc-aarch64-linux-gnu libc6-dev-arm64-cross ;;
      riscv64) echo gcc-riscv64-linux-gnu libc6-dev-riscv64-cross ;;
      arm) echo gcc-arm-linux-gnueabihf libc6-dev-armhf-cross ;;
    esac
  done | tr ' ' '\n'
}

# Prints the Debian mirror that apt is set to use.
debian_mirror() {
  # shellcheck disable=SC2016 # apt expands this itself
  apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p
}

# Sets `private_apt` to an apt-get command that knows only the given sources line and
# keeps its state in the given folder, so that the system's own lists stay as they are.
make_private_apt() {
  local folder=$1 kind=$2 options=$3 suite=$4 mirror
  mirror=$(debian_mirror)
  if [ -z "$mirror" ]; then
    as_root apt-get -qq update
    mirror=$(debian_mirror)
  fi
  [ -n "$mirror" ] || die "apt has no Debian mirror among its sources"
  mkdir -p "$folder/lists/partial" "$folder/archives/partial" "$folder/parts"
  : >"$folder/status"
  echo "$kind [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg $options] $mirror $suite main" \
    >"$folder/sources.list"
  private_apt=(apt-get -qq -o "Dir::Etc::SourceList=$folder/sources.list"
    -o "Dir::Etc::SourceParts=$folder/parts" -o "Dir::State::Lists=$folder/lists"
    -o "Dir::State::status=$folder/status" -o "Dir::Cache=$folder" -o APT::Sandbox::User=root)
  "${private_apt[@]}" update
}

# Sets `scratch` to a temporary folder that is removed however the script ends.
make_scratch() {
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  trap 'exit 130' INT
  trap 'exit 143' TERM
}

# Sets `vestigia` to the binary that $VESTIGIA names, or else to a fresh release build.
find_vestigia() {
  vestigia=${VESTIGIA:-}
  [ -z "$vestigia" ] || return 0
  say "Building vestigia"
  cargo build --quiet --release --locked --manifest-path "$project_root/analyzer/Cargo.toml" --bin vestigia
  vestigia=$(realpath "${CARGO_TARGET_DIR:-$project_root/target}/release/vestigia")
}
