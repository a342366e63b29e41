# These hooks run the deflake that is installed.
default_install_hook_types: [pre-commit, pre-push]
repos:
  - repo: local
    hooks:
      - id: deflake-lint
        name: deflake lint
        language: system
        stages: [pre-commit]
        # Warnings do not block a commit, and would otherwise not be shown.
        verbose: true
        entry: %LINT%
%IF top%
        require_serial: true
%END%
%IF subfolder%
        pass_filenames: false
%END%
      - id: deflake-admit
        name: deflake admit
        language: system
        stages: [pre-push]
        verbose: true
        entry: %ADMIT%
        pass_filenames: false
