#!/usr/bin/env python3
"""Runs `init` in a repository, and then the steps of its GitHub workflow, in order and in fresh clones.

The actions are stood in for: a checkout is a clone, and an artifact is a folder. Caches and toolchains are left out, so
the project's tools must be on PATH. So are the steps that talk to the forge. It needs PyYAML.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped]


def run_job(workflow: Any, name: str, shard: int, repository: Path, work: Path) -> Path:
    clone, home = work / f"{name}-{shard}", work / f"home-{name}-{shard}"
    home.mkdir()
    shards = len(workflow["jobs"]["hunt"]["strategy"]["matrix"]["shard"])
    env = {**os.environ, "GITHUB_PATH": str(home / "path"), "GITHUB_ENV": str(home / "env"), "GITHUB_RUN_ID": "9"}
    env["SHARD"] = f"{shard}/{shards}"
    for step in workflow["jobs"][name]["steps"]:
        action, given = step.get("uses", ""), step.get("with", {})
        if "checkout" in action:
            subprocess.run(["git", "clone", "--quiet", repository, clone], check=True)
        elif "upload-artifact" in action:
            shutil.copytree(clone / given["path"], work / "artifacts" / f"{name}-{shard}")
        elif "download-artifact" in action:
            shutil.copytree(work / "artifacts", clone / given["path"])
        elif "run" in step and "quarantine" not in step["run"]:
            print(f"{name} {shard}: {step['name']}", flush=True)
            script = step["run"].replace(" --file-issues", "")
            folder = clone / workflow["defaults"]["run"]["working-directory"]
            subprocess.run(["bash", "-e", "-c", script], cwd=folder, env=env, check=True, stdout=subprocess.DEVNULL)
            for line in taken(home / "path"):
                env["PATH"] = line + os.pathsep + env["PATH"]
            env.update(line.partition("=")[::2] for line in taken(home / "env"))
    return work / "artifacts" / f"{name}-{shard}"


def taken(file: Path) -> list[str]:
    lines = file.read_text().splitlines() if file.exists() else []
    file.write_text("")
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path, help="committed, with its dependencies installed")
    parser.add_argument("init", nargs=argparse.REMAINDER, help="the command, such as: deflake init")
    arguments = parser.parse_args()
    repository = arguments.repository.resolve()
    subprocess.run(arguments.init, cwd=repository, check=True)
    workflow = yaml.safe_load((repository / ".github/workflows/deflake.yml").read_text())
    with tempfile.TemporaryDirectory() as work:
        for shard in workflow["jobs"]["hunt"]["strategy"]["matrix"]["shard"]:
            run_job(workflow, "hunt", shard, repository, Path(work))
        report = json.loads((run_job(workflow, "report", 0, repository, Path(work)) / "report.json").read_text())
    for test in report["tests"]:
        print(test["verdict"], test["runs"], test["id"], test.get("replay") or "")


if __name__ == "__main__":
    main()
