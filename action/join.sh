#!/usr/bin/env bash
# Adds what other runs have saved meanwhile to this run's history, and lays it out for saving.

# shellcheck source=action/common.sh
source "$GITHUB_ACTION_PATH/action/common.sh"

if [[ -d "$transit" && "$(contents_of "$transit")" != "$FLAKY_RESTORED" ]]; then
  "$FLAKY_TOOL" history merge "$transit" ||
    echo "::warning title=cargo flaky::The history of a concurrent run could not be joined to this one."
fi
rm -rf "$transit"
cp -R "$CARGO_FLAKY_HISTORY" "$transit"
