# Attaches prebuilt binaries to a release, under the names that Cargo.toml gives to `cargo binstall`.
name: release

on:
  release:
    types: [published]

permissions:
  contents: write

jobs:
  binary:
    strategy:
      fail-fast: false
      matrix:
        include:
          # The probe needs glibc, and an older one runs on more machines.
          - { os: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { os: macos-latest, target: aarch64-apple-darwin }
          - { os: windows-latest, target: x86_64-pc-windows-msvc, suffix: .exe }
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    env:
      GH_TOKEN: ${{ github.token }}
      TAG: ${{ github.event.release.tag_name }}
      TARGET: ${{ matrix.target }}
      PROGRAM: cargo-deflake${{ matrix.suffix }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check that cargo binstall will look here
        run: |
          package=$(cargo metadata --no-deps --format-version 1 | jq '.packages[] | select(.name == "cargo-deflake")')
          found=$(jq -r '"\(.repository) v\(.version)"' <<< "$package")
          wanted="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY $TAG"
          [ "$found" = "$wanted" ] || { echo "Cargo.toml's repository and version give $found, not $wanted"; exit 1; }
      - run: env -u GH_TOKEN cargo build --release --locked --target "$TARGET"
      - run: |
          archive="cargo-deflake-$TARGET-$TAG.tgz"
          tar -czf "$archive" -C "target/$TARGET/release" "$PROGRAM"
          gh release upload "$TAG" "$archive" --repo "$GITHUB_REPOSITORY"
