- id: deflake-lint
  name: deflake lint
  description: Find sleeps, retries, fixed ports, real clocks and tight timeouts in tests.
  entry: cargo-deflake lint
  language: rust
  # It uses every core itself.
  require_serial: true
  # Warnings do not block a commit, and would otherwise not be shown.
  verbose: true

- id: deflake-no-retry
  name: deflake no retry
  description: Refuse any setting that lets a failed test pass on a rerun.
  entry: cargo-deflake lint --only retry --deny-warnings
  language: rust
  require_serial: true

- id: deflake-no-tight-timeout
  name: deflake no tight timeout
  description: Refuse timeouts and elapsed-time assertions under 200 ms in tests.
  entry: cargo-deflake lint --only tight-bound --deny-warnings
  language: rust
  require_serial: true

- id: deflake-admit
  name: deflake admit
  description: Before a push, run each new or changed test under load and under aimed conditions.
  entry: cargo-deflake admit
  language: rust
  stages: [pre-push]
  pass_filenames: false
  types_or: [rust, python, go, javascript, jsx, ts, tsx]
  # The record is meant to be pasted into the pull request.
  verbose: true

# The same hooks for a deflake that is on the path already. They need no compiler.
- id: deflake-lint-installed
  name: deflake lint
  description: Find sleeps, retries, fixed ports, real clocks and tight timeouts in tests.
  entry: deflake lint
  language: system
  require_serial: true
  verbose: true

- id: deflake-no-retry-installed
  name: deflake no retry
  description: Refuse any setting that lets a failed test pass on a rerun.
  entry: deflake lint --only retry --deny-warnings
  language: system
  require_serial: true

- id: deflake-no-tight-timeout-installed
  name: deflake no tight timeout
  description: Refuse timeouts and elapsed-time assertions under 200 ms in tests.
  entry: deflake lint --only tight-bound --deny-warnings
  language: system
  require_serial: true

- id: deflake-admit-installed
  name: deflake admit
  description: Before a push, run each new or changed test under load and under aimed conditions.
  entry: deflake admit
  language: system
  stages: [pre-push]
  pass_filenames: false
  types_or: [rust, python, go, javascript, jsx, ts, tsx]
  verbose: true
