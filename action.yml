name: cargo flaky
description: Tells flaky test failures from real ones, and fails the job only for real ones
branding:
  icon: repeat
  color: yellow

inputs:
  command:
    description: >-
      The test command, such as `go test -race ./...`, `pytest` or `npm test`. No shell runs it.
      With neither this nor `results`, the Action runs the Rust tests.
    default: ""
  results:
    description: >-
      Result files, folders or globs, one a line: those that `command` writes, unless it is go test,
      pytest, Jest or Vitest. Without `command`, those of an earlier step, for `cargo flaky gate`.
    default: ""
  rerun:
    description: With `results`, a command that retries failed tests; see `cargo flaky gate --help`
    default: ""
  exit-code:
    description: For the `results` of an earlier step, the exit code of its test runner
    default: ""
  retried:
    description: For the `results` of an earlier step, those of its retries, one a line
    default: ""
  trust-history:
    description: >-
      For the `results` of an earlier step, `true` lets history excuse a known flake that nothing
      retried. A real break can then pass for a few runs.
    default: "false"
  deny:
    description: "`flaky` or `new-flaky`: such tests fail the job although they passed on a retry"
    default: ""
  diagnose:
    description: >-
      On the default branch, a new flake among the Rust tests is diagnosed after the verdict, for at
      most a minute in all. `false` turns that off.
    default: "true"
  issues:
    description: >-
      `true` keeps a GitHub issue for each flaky test, on the default branch. It needs the permission
      `issues: write`. Set it in one job only.
    default: "false"
  token:
    description: The token for `issues`. The tests never see it.
    default: ${{ github.token }}
  args:
    description: More arguments for `run` or `gate`. Quotes group words; nothing is expanded.
    default: ""
  working-directory:
    description: The folder to run in, which `results` is relative to
    default: .
  env:
    description: >-
      A name for this history. Uses with one name share a history; by default each matrix job and
      each use in a job has its own.
    default: ""
  sync:
    description: A folder or `git:REMOTE` that keeps history too, beyond the life of the cache
    default: ""

outputs:
  history:
    description: The history folder, for `--history` in later steps
    value: ${{ steps.name.outputs.history }}
  env:
    description: The history's name, for `--env` in later steps
    value: ${{ steps.name.outputs.label }}

# Inputs reach the scripts only as environment variables, so none is ever read as code.
#
# A cache entry is found only under the path it was saved from, and runners' temporary folders
# differ. So history passes through `.cargo-flaky-cache` in the workspace on its way in and out.
runs:
  using: composite
  steps:
    - name: Find or download cargo-flaky
      id: install
      shell: bash
      env:
        FLAKY_REPOSITORY: ${{ github.action_repository }}
      run: bash "$GITHUB_ACTION_PATH/action/install.sh" find

    - name: Restore an earlier build
      if: steps.install.outputs.build-key != ''
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.install.outputs.folder }}
        key: ${{ steps.install.outputs.build-key }}

    - name: Build cargo-flaky
      id: build
      if: steps.install.outputs.build-key != ''
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/action/install.sh" build

    - name: Name the history
      id: name
      shell: bash
      env:
        FLAKY_MATRIX: ${{ toJSON(matrix) }}
        FLAKY_COMMAND: ${{ inputs.command }}
        FLAKY_RESULTS: ${{ inputs.results }}
        FLAKY_ARGS: ${{ inputs.args }}
        FLAKY_DIRECTORY: ${{ inputs.working-directory }}
        FLAKY_ENV: ${{ inputs.env }}
      run: bash "$GITHUB_ACTION_PATH/action/name.sh"

    - name: Restore history
      uses: actions/cache/restore@v5
      with:
        path: .cargo-flaky-cache
        key: ${{ steps.name.outputs.prefix }}newest
        restore-keys: ${{ steps.name.outputs.prefix }}

    - name: Judge the tests
      id: judge
      shell: bash
      env:
        FLAKY_TOOL: ${{ steps.install.outputs.tool }}
        FLAKY_COMMAND: ${{ inputs.command }}
        FLAKY_RESULTS: ${{ inputs.results }}
        FLAKY_RERUN: ${{ inputs.rerun }}
        FLAKY_EXIT_CODE: ${{ inputs.exit-code }}
        FLAKY_RETRIED: ${{ inputs.retried }}
        FLAKY_TRUST_HISTORY: ${{ inputs.trust-history }}
        FLAKY_DENY: ${{ inputs.deny }}
        FLAKY_DIAGNOSE: ${{ inputs.diagnose }}
        FLAKY_ISSUES: ${{ inputs.issues }}
        FLAKY_DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
        FLAKY_ARGS: ${{ inputs.args }}
        FLAKY_DIRECTORY: ${{ inputs.working-directory }}
        FLAKY_SYNC: ${{ inputs.sync }}
        CARGO_FLAKY_HISTORY: ${{ steps.name.outputs.history }}
        CARGO_FLAKY_ENV: ${{ steps.name.outputs.label }}
      run: bash "$GITHUB_ACTION_PATH/action/judge.sh"

    # Only the newest entry is ever restored, so ours must hold what other runs saved meanwhile.
    - name: Restore what other runs have saved since
      if: always() && steps.judge.outputs.save != ''
      uses: actions/cache/restore@v5
      with:
        path: .cargo-flaky-cache
        key: ${{ steps.name.outputs.prefix }}newest
        restore-keys: ${{ steps.name.outputs.prefix }}

    - name: Join the two
      if: always() && steps.judge.outputs.save != ''
      shell: bash
      env:
        FLAKY_TOOL: ${{ steps.install.outputs.tool }}
        FLAKY_RESTORED: ${{ steps.judge.outputs.restored }}
        CARGO_FLAKY_HISTORY: ${{ steps.name.outputs.history }}
      run: bash "$GITHUB_ACTION_PATH/action/join.sh"

    - name: Save history
      if: always() && steps.judge.outputs.save != ''
      uses: actions/cache/save@v5
      with:
        path: .cargo-flaky-cache
        key: ${{ steps.name.outputs.prefix }}${{ steps.judge.outputs.save }}

    - name: Update the issues
      if: always() && steps.judge.outputs.issues == 'true'
      shell: bash
      env:
        FLAKY_TOOL: ${{ steps.install.outputs.tool }}
        FLAKY_DIRECTORY: ${{ inputs.working-directory }}
        GH_TOKEN: ${{ inputs.token }}
        GH_REPO: ${{ github.repository }}
        CARGO_FLAKY_HISTORY: ${{ steps.name.outputs.history }}
        CARGO_FLAKY_ENV: ""
      run: bash "$GITHUB_ACTION_PATH/action/issues.sh"

    - name: Save the build
      if: always() && steps.judge.outputs.save != '' && steps.build.outputs.built == 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.install.outputs.folder }}
        key: ${{ steps.install.outputs.build-key }}

    - name: Leave the workspace as it was
      if: always()
      shell: bash
      run: rm -rf "$GITHUB_WORKSPACE/.cargo-flaky-cache"
