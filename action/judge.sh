#!/usr/bin/env bash
# Runs `cargo flaky gate` or `run` on the restored history, and exits as it does.

# shellcheck source=action/common.sh
source "$GITHUB_ACTION_PATH/action/common.sh"

refuse() {
  echo "::error title=cargo flaky::$1"
  exit 2
}

# Adds each line of $2 to `words`, with $1 before it.
add_lines() {
  while read -r line; do
    line=${line%$'\r'}
    [[ -z "$line" ]] || words+=("$1$line")
  done <<<"$2"
}

for input in "diagnose=$FLAKY_DIAGNOSE" "issues=$FLAKY_ISSUES"; do
  [[ "${input#*=}" =~ ^(true|false|)$ ]] || refuse "The input '${input%%=*}' is true or false."
done

# Other events can run a pull request's code in the name of the default branch.
is_trusted() { [[ "$GITHUB_EVENT_NAME" =~ ^(push|workflow_dispatch|schedule)$ ]]; }

# A schedule's payload may name no default branch, but it runs on no other.
is_on_default_branch() {
  is_trusted && [[ "$GITHUB_EVENT_NAME" == schedule || "$GITHUB_REF" == "refs/heads/$FLAKY_DEFAULT_BRANCH" ]]
}

if [[ "$FLAKY_COMMAND" == *[![:space:]]* ]]; then
  words=(run "--command=$FLAKY_COMMAND")
  add_lines --results= "$FLAKY_RESULTS"
elif [[ "$FLAKY_RESULTS" == *[![:space:]]* ]]; then
  words=(gate)
else
  words=(run)
  if [[ "$FLAKY_DIAGNOSE" != false ]] && is_on_default_branch; then words+=(--diagnose); fi
fi

shared=${#words[@]}
[[ -z "$FLAKY_EXIT_CODE" ]] || words+=("--exit-code=$FLAKY_EXIT_CODE")
add_lines --retried= "$FLAKY_RETRIED"
case "$FLAKY_TRUST_HISTORY" in
true) words+=(--trust-history) ;;
false | "") ;;
*) refuse "The input 'trust-history' is true or false." ;;
esac
[[ "${words[0]}" == gate ]] || ((${#words[@]} == shared)) ||
  refuse "The inputs 'exit-code', 'retried' and 'trust-history' need 'results', and no 'command'."

[[ -z "$FLAKY_RERUN" ]] || words+=("--rerun=$FLAKY_RERUN")
[[ -z "$FLAKY_DENY" ]] || words+=("--deny=$FLAKY_DENY")
if [[ "$FLAKY_ARGS" == *[![:space:]]* ]]; then
  # xargs splits at blanks and honours quotes as a shell would, but expands and runs nothing.
  xargs printf '%s\0' <<<"$FLAKY_ARGS" >"$scratch/args" ||
    refuse "The input 'args' has a quote that is not closed."
  while IFS= read -r -d '' word; do words+=("$word"); done <"$scratch/args"
fi
if [[ "${words[0]}" == gate ]]; then
  words+=(--)
  add_lines "" "$FLAKY_RESULTS"
fi

mkdir -p "$transit" "$CARGO_FLAKY_HISTORY"
output restored "$(contents_of "$transit")"
cp -R "$transit/." "$CARGO_FLAKY_HISTORY"
rm -rf "$transit"

# Git Bash puts its own folders first, and their perl and link break builds such as OpenSSL's.
tests_path() {
  local own=/mingw64/bin:/usr/bin
  if [[ "${RUNNER_OS-}" == Windows && "$PATH" == "$own:"* ]]; then
    echo "${PATH#"$own:"}:$own"
  else
    echo "$PATH"
  fi
}

sync_store() {
  [[ -z "$FLAKY_SYNC" ]] || "$FLAKY_TOOL" history sync "$@" -- "$FLAKY_SYNC" ||
    echo "::warning title=cargo flaky::History could not be synced."
}

cd -- "${FLAKY_DIRECTORY:-.}"
sync_store
if [[ "$FLAKY_ISSUES" == true ]] && is_on_default_branch; then output issues true; fi
before=$(contents_of "$CARGO_FLAKY_HISTORY")
status=0
PATH=$(tests_path) "$FLAKY_TOOL" "${words[@]}" || status=$?
after=$(contents_of "$CARGO_FLAKY_HISTORY")

# The tool knows which branches write. What an untrusted event leaves in the folder is never saved.
if [[ "$after" != "$before" ]] && is_trusted; then
  # An entry cannot be replaced, so each save needs a key of its own.
  output save "$GITHUB_RUN_ID-${GITHUB_RUN_ATTEMPT:-1}-${after:0:12}"
  sync_store --push
fi
exit "$status"
