#!/usr/bin/env bash
# Names the history of this use of the Action, in a way that is the same in every run of it.

# shellcheck source=action/common.sh
source "$GITHUB_ACTION_PATH/action/common.sh"

one_line() { tr -s '[:space:][:cntrl:]' ' ' | sed 's/^ //; s/ $//'; }

# The matrix job's values, sorted by key: its position in the matrix is no part of its name.
# `toJSON` starts each key on a line of its own, after two spaces.
matrix() {
  awk '/^  "/ { print "" } { printf "%s", $0 }' <<<"$FLAKY_MATRIX" |
    sed -E 's/^(\{|null)//; s/[,}]$//; s/": /=/g; s/"//g' | LC_ALL=C sort
}

# What is tested, less the folders, commit ids and run ids that differ from run to run.
subject() {
  local words="${FLAKY_DIRECTORY#.} ${FLAKY_RESULTS:-$FLAKY_COMMAND $FLAKY_ARGS}"
  words=${words//"$RUNNER_TEMP"/}
  sed -E 's/[0-9a-f]{7,}//g' <<<"${words//"$GITHUB_WORKSPACE"/}"
}

label=$(one_line <<<"${FLAKY_ENV:-${CARGO_FLAKY_ENV-}}")
if [[ -z "$label" ]]; then
  workflow=${GITHUB_WORKFLOW_REF:-${GITHUB_WORKFLOW-}}
  workflow=${workflow%%@*}
  label=$(one_line <<<"${workflow##*/} $GITHUB_JOB $(matrix) $(subject)")
  # Uses in one job that nothing else tells apart are numbered.
  uses="$scratch/uses-$GITHUB_RUN_ID-${GITHUB_RUN_ATTEMPT:-1}"
  echo "$label" >>"$uses"
  use=$(grep -cxF -e "$label" "$uses")
  ((use == 1)) || label="$label #$use"
fi

# The digest has a fixed length, so no history's prefix is the start of another's.
digest=$(sha256 <<<"${RUNNER_OS-} ${RUNNER_ARCH-} $label" | cut -c1-32)
output label "$label"
output prefix "cargo-flaky-history-$digest-"
output history "$scratch/history-$digest"

# Only the cache may supply history: a pull request could have committed this folder.
rm -rf "$transit"
