# Hunts flaky tests %EVERY%. Only the steps that talk to the forge are passed its token.
# Forgejo has no `permissions` key. Set `runs-on` to a label of your runners.
# The artifact actions are at v3, since later ones refuse any server but GitHub's.
name: deflake

on:
  schedule:
    - cron: "%CRON%"
  workflow_dispatch:

defaults:
  run:
    working-directory: %FOLDER%

jobs:
  hunt:
    runs-on: docker
    container:
      image: %IMAGE%
    timeout-minutes: 75
    strategy:
      fail-fast: false
      matrix:
        shard: [%SHARD_LIST%]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
%IF submodules%
          submodules: recursive
%END%
%IF compiled%
      - uses: actions/cache/restore@v4
        id: tool
        with:
          path: ~/.deflake-tool
          key: %TOOL_KEY%-${{ runner.arch }}
%END%
      - name: Install deflake
        run: |
          %INSTALL%
%IF compiled%
      # Before any of the project's code runs, since jobs with a token use it too.
      - uses: actions/cache/save@v4
        if: steps.tool.outputs.cache-hit != 'true'
        with:
          path: ~/.deflake-tool
          key: %TOOL_KEY%-${{ runner.arch }}
%END%
%IF cache%
      - uses: actions/cache@v4
        with:
          path: |
            %CACHED%
          key: deflake-build%CACHE_KEY%
          restore-keys: deflake-build
%END%
      - name: Prepare the suites
        run: |
          %PREPARE%
      - name: Hunt
        env:
          SHARD: ${{ matrix.shard }}/%SHARDS%
        run: |
          # Findings and unfinished work are for the report job to judge.
          %DEFLAKE% --shard "$SHARD" --seed "$GITHUB_RUN_ID" --budget 45m --out deflake-out%FLAGS% ||
            case $? in 1 | 3 | 5) ;; *) exit 1 ;; esac
      - uses: actions/upload-artifact@v3
        if: ${{ !cancelled() }}
        with:
          name: deflake-shard-${{ matrix.shard }}
          path: %PATH deflake-out%
          retention-days: 7

  report:
    needs: hunt
    if: ${{ !cancelled() }}
    runs-on: docker
    container:
      image: %IMAGE%
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
%IF compiled%
      - uses: actions/cache/restore@v4
        id: tool
        with:
          path: ~/.deflake-tool
          key: %TOOL_KEY%-${{ runner.arch }}
%END%
      - name: Install deflake
        run: |
          %INSTALL%
      - uses: actions/download-artifact@v3
        with:
          path: %PATH deflake-shards%
      - name: Merge the shards and file issues
        env:
          DEFLAKE_FORGE_TOKEN: ${{ secrets.DEFLAKE_FORGE_TOKEN || github.token }}
        run: |
          # Flaky tests become issues. Broken tests and missing shards fail the job.
          %DEFLAKE% merge deflake-shards --out deflake-out --file-issues || test $? -eq 1
          if grep -Eq '"verdict": ?"broken"|"stopped": ?"' deflake-out/report.json; then exit 1; fi
      - name: Propose the quarantine
        if: ${{ !cancelled() }}
        env:
          DEFLAKE_FORGE_TOKEN: ${{ secrets.DEFLAKE_FORGE_TOKEN || github.token }}
        run: %DEFLAKE% quarantine sync --out deflake-out --open-pr
      - uses: actions/upload-artifact@v3
        if: ${{ !cancelled() }}
        with:
          name: deflake-report
          path: %PATH deflake-out%
%IF fix%

  fix:
    needs: report
    if: ${{ !cancelled() }}
    runs-on: docker
    container:
      image: %IMAGE%
    timeout-minutes: 75
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
%IF submodules%
          submodules: recursive
%END%
%IF compiled%
      - uses: actions/cache/restore@v4
        id: tool
        with:
          path: ~/.deflake-tool
          key: %TOOL_KEY%-${{ runner.arch }}
%END%
      - name: Install deflake
        run: |
          %INSTALL%
%IF cache%
      - uses: actions/cache@v4
        with:
          path: |
            %CACHED%
          key: deflake-build%CACHE_KEY%
          restore-keys: deflake-build
%END%
      - name: Prepare the suites
        run: |
          %PREPARE%
      - uses: actions/download-artifact@v3
        with:
          name: deflake-report
          path: %PATH deflake-out%
      - name: Write and verify patches
        run: %DEFLAKE% fix --out deflake-out || case $? in 1 | 5) ;; *) exit 1 ;; esac
      - uses: actions/upload-artifact@v3
        with:
          name: deflake-fixes
          path: %PATH deflake-out%

  propose:
    needs: fix
    if: ${{ !cancelled() && needs.fix.result == 'success' }}
    runs-on: docker
    container:
      image: %IMAGE%
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
%IF compiled%
      - uses: actions/cache/restore@v4
        id: tool
        with:
          path: ~/.deflake-tool
          key: %TOOL_KEY%-${{ runner.arch }}
%END%
      - name: Install deflake
        run: |
          %INSTALL%
      - uses: actions/download-artifact@v3
        with:
          name: deflake-fixes
          path: %PATH deflake-fixes%
      - name: Propose the patches that held
        env:
          DEFLAKE_FORGE_TOKEN: ${{ secrets.DEFLAKE_FORGE_TOKEN || github.token }}
        run: %DEFLAKE% merge deflake-fixes --out deflake-out --open-pr || test $? -eq 1
%END%
