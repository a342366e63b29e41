# Attaches the wheels, the npm packages and the archives to a release. ARCHITECTURE.md says how to publish them.
name: release

on:
  release:
    types: [published]

permissions:
  contents: write

jobs:
  packages:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, targets: x86_64-unknown-linux-gnu aarch64-unknown-linux-gnu }
          - { os: macos-latest, targets: aarch64-apple-darwin x86_64-apple-darwin }
          - { os: windows-latest, targets: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    env:
      TAG: ${{ github.event.release.tag_name }}
      TARGETS: ${{ matrix.targets }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Check that cargo binstall will look here
        run: |
          package=$(cargo metadata --no-deps --format-version 1 | jq '.packages[] | select(.name == "cargo-deflake")')
          found=$(jq -r '"\(.repository) v\(.version)"' <<< "$package")
          wanted="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY $TAG"
          [ "$found" = "$wanted" ] || { echo "Cargo.toml's repository and version give $found, not $wanted"; exit 1; }
      - name: Build
        run: |
          read -r -a targets <<< "$TARGETS"
          rustup target add "${targets[@]}"
          pip install maturin ziglang
          python packaging/build.py "${targets[@]}"
          # Every job makes the same launcher.
          [ "$RUNNER_OS" = Linux ] || rm "dist/deflake-${TAG#v}.tgz"
      - name: Attach
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release upload "$TAG" dist/* --repo "$GITHUB_REPOSITORY"
