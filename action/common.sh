# shellcheck shell=bash
# What the Action's scripts share. All of them keep to bash 3.2, which macOS ships.

set -euo pipefail

# shellcheck disable=SC2034 # The scripts use these.
scratch="$RUNNER_TEMP/cargo-flaky" transit="$GITHUB_WORKSPACE/.cargo-flaky-cache"
mkdir -p "$scratch"

# The value must be one line.
output() { printf '%s=%s\n' "$1" "$2" >>"$GITHUB_OUTPUT"; }

sha256() {
  if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi | cut -c1-64
}

# History files are named for their contents, so their names tell whether a folder has changed.
contents_of() { (cd "$1" && find . -type f -size +0c | LC_ALL=C sort | sha256); }
