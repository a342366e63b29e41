#!/usr/bin/env python3
"""Replays a repository's last commits through the pre-commit hook, with a baseline.

The baseline is written once, at the oldest commit. After a blocked commit it is updated, as that commit's author would
have had to. Each block is printed, for a reader to judge whether the commit made anything worse.
"""

import argparse
import itertools
import json
import subprocess
import tempfile
from pathlib import Path


class Checkout:
    """A scratch clone, which shares the repository's objects."""

    def __init__(self, folder: Path, repository: Path, binary: Path) -> None:
        self.folder, self.binary = folder, binary
        self.git("clone", "--quiet", "--shared", "--no-checkout", str(repository), ".")

    def run(self, command: list[str], codes: tuple[int, ...]) -> str:
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        if done.returncode not in codes:
            raise SystemExit(f"{' '.join(command[:4])} exited with {done.returncode}: {done.stderr}")
        return done.stdout

    def git(self, *words: str) -> str:
        return self.run(["git", *words], (0,))

    def lint(self, *words: str) -> str:
        return self.run([str(self.binary), "lint", *words], (0, 1))

    def errors_of(self, before: str, commit: str) -> list[str]:
        """What the hook says of a commit. Like pre-commit, it is given the files that were added or changed."""
        self.git("checkout", "--quiet", "--force", commit)
        changed = self.git("diff", "--name-only", "-z", "--no-renames", "--diff-filter=d", before, commit)
        files = [name for name in changed.split("\0") if (self.folder / name).is_file()]
        findings = json.loads(self.lint("--format=json", "--", *files)) if files else []
        errors = ["{path}:{line}: {rule}: {message}".format(**it) for it in findings if it["level"] == "error"]
        if errors:
            self.lint("--update-baseline", "--", *files)
        return errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path, help="a git repository, which is only read")
    parser.add_argument("--bin", type=Path, default=Path("target/release/cargo-deflake"))
    parser.add_argument("--commits", type=int, default=300, help="how many, along the first parents of HEAD")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        tree = Checkout(Path(folder), args.repository.resolve(), args.bin.resolve())
        commits = tree.git("rev-list", "--first-parent", "--reverse", f"--max-count={args.commits + 1}", "HEAD").split()
        tree.git("checkout", "--quiet", "--force", commits[0])
        tree.lint("--update-baseline")
        blocked = 0
        for before, commit in itertools.pairwise(commits):
            if errors := tree.errors_of(before, commit):
                blocked += 1
                print(tree.git("log", "-1", "--format=%h %s", commit).strip(), *errors, sep="\n    ", flush=True)
    print(f"{args.repository.resolve().name}: {blocked} of {len(commits) - 1} commits blocked")


if __name__ == "__main__":
    main()
