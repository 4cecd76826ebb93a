#!/usr/bin/env bash
# Brings the repository's issues up to date with history. Nothing here changes the verdict.

# shellcheck source=action/common.sh
source "$GITHUB_ACTION_PATH/action/common.sh"

cd -- "${FLAKY_DIRECTORY:-.}"
"$FLAKY_TOOL" issues || echo "::warning title=cargo flaky::The issues could not be updated."
