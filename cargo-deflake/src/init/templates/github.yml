# Hunts flaky tests %EVERY%. Jobs that run the project's code get a token that can only read.
name: deflake

on:
  schedule:
    - cron: "%CRON%"
  workflow_dispatch:

permissions: {}

concurrency:
  group: deflake

defaults:
  run:
    working-directory: %FOLDER%

jobs:
  hunt:
    runs-on: ubuntu-latest
    timeout-minutes: 75
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        shard: [%SHARD_LIST%]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
%IF submodules%
          submodules: recursive
%END%
%IF compiled%
      - uses: actions/cache/restore@v5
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
      - uses: actions/cache/save@v5
        if: steps.tool.outputs.cache-hit != 'true'
        with:
          path: ~/.deflake-tool
          key: %TOOL_KEY%-${{ runner.arch }}
%END%
      %TOOLCHAINS%
%IF cache%
      - uses: actions/cache@v5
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
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
        run: |
          # Findings and unfinished work are for the report job to judge.
          %DEFLAKE% --shard "$SHARD" --seed "$GITHUB_RUN_ID" --budget 45m --out deflake-out%FLAGS% ||
            case $? in 1 | 3 | 5) ;; *) exit 1 ;; esac
      - uses: %UPLOAD%
        if: ${{ !cancelled() }}
        with:
          name: deflake-shard-${{ matrix.shard }}
          path: %PATH deflake-out%
%IF new-artifacts%
          overwrite: true
%END%
          retention-days: 7

  report:
    needs: hunt
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: write # to push the branch of the quarantine's pull request
      issues: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
%IF compiled%
      - uses: actions/cache/restore@v5
        id: tool
        with:
          path: ~/.deflake-tool
          key: %TOOL_KEY%-${{ runner.arch }}
%END%
      - name: Install deflake
        run: |
          %INSTALL%
      - uses: %DOWNLOAD%
        with:
%IF new-artifacts%
          pattern: deflake-shard-*
%END%
          path: %PATH deflake-shards%
      - name: Merge the shards and file issues
        env:
          DEFLAKE_FORGE_TOKEN: ${{ github.token }}
        run: |
          # Flaky tests become issues. Broken tests and missing shards fail the job.
          %DEFLAKE% merge deflake-shards --out deflake-out --file-issues || test $? -eq 1
          if grep -Eq '"verdict": ?"broken"|"stopped": ?"' deflake-out/report.json; then exit 1; fi
      - name: Propose the quarantine
        if: ${{ !cancelled() }}
        env:
          DEFLAKE_FORGE_TOKEN: ${{ github.token }}
        run: %DEFLAKE% quarantine sync --out deflake-out --open-pr
      - uses: %UPLOAD%
        if: ${{ !cancelled() }}
        with:
          name: deflake-report
          path: %PATH deflake-out%
%IF new-artifacts%
          overwrite: true
%END%
%IF fix%

  fix:
    needs: report
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 75
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
%IF submodules%
          submodules: recursive
%END%
%IF compiled%
      - uses: actions/cache/restore@v5
        id: tool
        with:
          path: ~/.deflake-tool
          key: %TOOL_KEY%-${{ runner.arch }}
%END%
      - name: Install deflake
        run: |
          %INSTALL%
      %TOOLCHAINS%
%IF cache%
      - uses: actions/cache@v5
        with:
          path: |
            %CACHED%
          key: deflake-build%CACHE_KEY%
          restore-keys: deflake-build
%END%
      - name: Prepare the suites
        run: |
          %PREPARE%
      - uses: %DOWNLOAD%
        with:
          name: deflake-report
          path: %PATH deflake-out%
      - name: Write and verify patches
        run: %DEFLAKE% fix --out deflake-out || case $? in 1 | 5) ;; *) exit 1 ;; esac
      - uses: %UPLOAD%
        with:
          name: deflake-fixes
          path: %PATH deflake-out%
%IF new-artifacts%
          overwrite: true
%END%

  propose:
    needs: fix
    if: ${{ !cancelled() && needs.fix.result == 'success' }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: write
      issues: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
%IF compiled%
      - uses: actions/cache/restore@v5
        id: tool
        with:
          path: ~/.deflake-tool
          key: %TOOL_KEY%-${{ runner.arch }}
%END%
      - name: Install deflake
        run: |
          %INSTALL%
      - uses: %DOWNLOAD%
        with:
          name: deflake-fixes
          path: %PATH deflake-fixes%
      - name: Propose the patches that held
        env:
          DEFLAKE_FORGE_TOKEN: ${{ github.token }}
        run: %DEFLAKE% merge deflake-fixes --out deflake-out --open-pr || test $? -eq 1
%END%
