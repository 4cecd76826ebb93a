#!/usr/bin/env bash
# `find` looks for the tool on PATH and then among the releases; failing both, it asks for a build.
# `build` compiles the Action's own source, unless the cache has supplied the result.

# shellcheck source=action/common.sh
source "$GITHUB_ACTION_PATH/action/common.sh"

folder="$scratch/tool"
tool="$folder/bin/cargo-flaky"

# An unrelated crate installs a program of the same name.
is_ours() { [[ "$("$1" --help 2>/dev/null)" == *CARGO_FLAKY_HISTORY* ]]; }

download() {
  local target version url
  case "${RUNNER_OS-}-${RUNNER_ARCH-}" in
    Linux-X64) target=x86_64-unknown-linux-musl ;;
    Linux-ARM64) target=aarch64-unknown-linux-musl ;;
    macOS-X64) target=x86_64-apple-darwin ;;
    macOS-ARM64) target=aarch64-apple-darwin ;;
    Windows-X64) target=x86_64-pc-windows-msvc ;;
    *) return 1 ;;
  esac
  # A local `uses: ./path` belongs to no repository, and so has no releases.
  [[ -n "$FLAKY_REPOSITORY" ]] || return 1
  version=$(awk -F '"' '/^version = / { print $2; exit }' "$GITHUB_ACTION_PATH/Cargo.toml")
  url="$GITHUB_SERVER_URL/$FLAKY_REPOSITORY/releases/download/v$version/cargo-flaky-$target.tar.gz"

  local fetch=(curl --fail --silent --show-error --location --retry 2 --connect-timeout 10 --max-time 120)
  cd "$scratch" || return 1
  "${fetch[@]}" --output release.sha256 "$url.sha256" || return 1
  "${fetch[@]}" --output release.tar.gz "$url" || return 1
  if [[ "$(sha256 <release.tar.gz)" != "$(cut -c1-64 release.sha256)" ]]; then
    echo "::warning title=cargo flaky::The release binary does not match its checksum, and was not used."
    return 1
  fi
  mkdir -p tool/bin && tar -xzf release.tar.gz -C tool/bin && is_ours "$tool"
}

find_tool() {
  if is_ours cargo-flaky; then
    output tool "$(command -v cargo-flaky)"
    return
  fi
  output tool "$tool"
  echo "$folder/bin" >>"$GITHUB_PATH"
  download && return
  echo "No release binary could be used, so cargo-flaky is built from source."
  cd "$GITHUB_ACTION_PATH"
  local source system
  source=$(find Cargo.toml Cargo.lock src -type f | LC_ALL=C sort | xargs cat | sha256)
  output folder "$folder"
  # A build is tied to the C library of the system that made it.
  system=$(sha256 <<<"$(uname -sm) $(cat /etc/os-release 2>/dev/null)")
  output build-key "cargo-flaky-build-$system-$source"
}

build() {
  is_ours "$tool" && return
  if ! command -v cargo >/dev/null; then
    echo "::error title=cargo flaky::There is no release binary for this runner, and no cargo to build one. Install Rust in an earlier step."
    exit 3
  fi
  # The project's toolchain file, flags and target are meant for the project.
  cd "$GITHUB_ACTION_PATH"
  unset RUSTFLAGS CARGO_ENCODED_RUSTFLAGS CARGO_BUILD_TARGET
  cargo install --locked --force --no-default-features --path . --root "$folder" --target-dir "$scratch/build"
  output built true
}

case "$1" in
  find) find_tool ;;
  build) build ;;
esac
