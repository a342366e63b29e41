name: deflake
description: Run deflake's gate, its lint or a hunt. Prepare the project's own dependencies in earlier steps.

inputs:
  command:
    description: gate, lint or hunt
    default: gate
  args:
    description: More arguments, one on each line
    default: ""
  working-directory:
    description: The project's folder
    default: .
  install:
    description: >-
      A shell command that puts deflake on the path, such as `pipx install deflake-cli`. Without it, an installed
      deflake is used; failing that, this action's own source is compiled once and cached.
    default: ""

runs:
  using: composite
  steps:
    - name: Look for deflake
      id: find
      shell: bash
      env:
        INSTALL: ${{ inputs.install }}
      run: |
        [ -z "$INSTALL" ] || bash -ec "$INSTALL"
        if ! command -v cargo-deflake; then
          source=$(cd "$GITHUB_ACTION_PATH" && find Cargo.* cargo-deflake deflake-* -type f | sort | git hash-object --stdin-paths | git hash-object --stdin)
          echo "key=deflake-action-$RUNNER_OS-$RUNNER_ARCH-$source" >> "$GITHUB_OUTPUT"
          echo "$RUNNER_TEMP/deflake/bin" >> "$GITHUB_PATH"
        fi
    - uses: actions/cache/restore@v5
      id: cache
      if: steps.find.outputs.key != ''
      with:
        path: ${{ runner.temp }}/deflake
        key: ${{ steps.find.outputs.key }}
    - name: Compile deflake
      if: steps.find.outputs.key != '' && steps.cache.outputs.cache-hit != 'true'
      shell: bash
      run: cd "$GITHUB_ACTION_PATH" && cargo install --locked --path . --root "$RUNNER_TEMP/deflake"
    - uses: actions/cache/save@v5
      if: steps.find.outputs.key != '' && steps.cache.outputs.cache-hit != 'true'
      with:
        path: ${{ runner.temp }}/deflake
        key: ${{ steps.find.outputs.key }}
    - name: Run deflake
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        COMMAND: ${{ inputs.command }}
        ARGS: ${{ inputs.args }}
      run: |
        case $COMMAND in
          gate | hunt) words=("$COMMAND") ;;
          lint) words=(lint --format github) ;;
          *) echo "command must be gate, lint or hunt" >&2 && exit 2 ;;
        esac
        while IFS= read -r word; do
          [ -z "$word" ] || words+=("$word")
        done <<< "$ARGS"
        if command -v deflake >/dev/null; then deflake "${words[@]}"; else cargo-deflake "${words[@]}"; fi
