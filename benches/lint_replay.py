#!/usr/bin/env python3
"""Replay a repository's last commits through the pre-commit hook, with a baseline.

The baseline is written once, at the oldest commit. After a blocked commit it is updated, as that commit's author would
have had to. Each block is printed, for a reader to judge whether the commit made anything worse.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("binary", type=Path, help="cargo-deflake")
parser.add_argument("repository", type=Path, help="a git repository, which is only read")
parser.add_argument("--commits", type=int, default=300)
args = parser.parse_args()

with tempfile.TemporaryDirectory() as tree:

    def run(*command: str | Path, codes: tuple[int, ...] = (0,)) -> str:
        done = subprocess.run(command, cwd=tree, capture_output=True, text=True)
        if done.returncode not in codes:
            raise SystemExit(f"{' '.join(map(str, command[:4]))} exited with {done.returncode}: {done.stderr}")
        return done.stdout

    def lint(*words: str) -> str:
        return run(args.binary.resolve(), "lint", *words, codes=(0, 1))

    run("git", "clone", "--quiet", "--shared", "--no-checkout", args.repository.resolve(), ".")
    commits = run("git", "rev-list", "--first-parent", "--reverse", f"--max-count={args.commits + 1}", "HEAD").split()
    run("git", "checkout", "--quiet", "--force", commits[0])
    lint("--update-baseline")
    blocked = 0
    for before, commit in zip(commits, commits[1:], strict=False):
        run("git", "checkout", "--quiet", "--force", commit)
        changed = run("git", "diff", "--name-only", "-z", "--no-renames", "--diff-filter=d", before, commit).split("\0")
        files = [name for name in changed if Path(tree, name).is_file()]
        findings = json.loads(lint("--format=json", "--", *files)) if files else []
        errors = [finding for finding in findings if finding["level"] == "error"]
        if errors:
            blocked += 1
            print(run("git", "log", "-1", "--format=%h %s", commit).strip())
            for error in errors:
                print("    {path}:{line}: {rule}: {message}".format(**error))
            lint("--update-baseline", "--", *files)
    print(f"{args.repository.name}: {blocked} of {len(commits) - 1} commits blocked")
