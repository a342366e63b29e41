name: ci

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      # It installs system packages.
      - run: sudo --preserve-env env "PATH=$PATH" .ci/run

  # The end-to-end tests need a POSIX shell, and most need the probe.
  without-the-probe:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: cargo test --locked -p deflake-syntax -p deflake-lints
      - run: cargo build --locked
      - run: pip install pytest && npm install --prefix "$RUNNER_TEMP/js" jest vitest
      - run: .ci/smoke "$PWD/target/debug/deflake" "$RUNNER_TEMP/js/node_modules"

  oldest-rust:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: |
          version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$version" --profile minimal
          cargo "+$version" check --locked --workspace
