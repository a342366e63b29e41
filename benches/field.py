#!/usr/bin/env python3
"""Hunts the published projects of field.toml, unedited, and adds up what happened. It needs Debian and Python 3.11.

`prepare` downloads and builds them, and needs the network. `hunt` must run as a user who is not root, in a network
namespace that has only loopback. `sum` prints the figures of docs/performance.md.
"""

import argparse
import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import tomllib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

BUDGET = "60s"
REPLAYS = 5
REPLAYED_AT_MOST = 10  # In one project, where a single cause can have a hundred victims.
DEBIAN = "trixie"
# A finding indents what a test printed, so a line that starts like this is deflake's own.
OWN_PANIC = re.compile(r"thread '.*' .*panicked at ")
PLAIN_RUN = {
    "cargo": ["cargo", "test", "--no-fail-fast"],
    "pytest": [".venv/bin/pytest"],
    "go": ["go", "test", "-count=1", "./..."],
    "vitest": ["node_modules/.bin/vitest", "run"],
    "jest": ["node_modules/.bin/jest"],
}


@dataclass
class Project:
    name: str
    version: str
    runner: str
    source: str
    needs: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)


@dataclass
class Ran:
    code: int
    seconds: float
    silence: float
    has_panicked: bool


def output(folder: Path, *command: str) -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def end_leftovers(child: "subprocess.Popen[str]") -> None:
    """Some suites leave a process behind, which would hold the pipe open for ever."""
    child.wait()
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)


def watch(folder: Path, log: Path, *command: str) -> Ran:
    """Runs a command to its end. Each line that it prints goes to the log, after the time at which it came."""
    started = last = time.monotonic()
    silence, has_panicked = 0.0, False
    with (
        subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
            text=True, errors="replace", start_new_session=True,
        ) as child,
        log.open("a", buffering=1) as lines,
    ):  # fmt: skip
        threading.Thread(target=end_leftovers, args=[child]).start()
        for line in child.stdout or []:
            now = time.monotonic()
            silence, last = max(silence, now - last), now
            has_panicked |= bool(OWN_PANIC.match(line))
            lines.write(f"{now - started:6.1f} {line}")
    ended = time.monotonic()
    return Ran(child.returncode, ended - started, max(silence, ended - last), has_panicked)


def debian_sources(folder: Path) -> list[str]:
    """The options with which apt reads one release's source packages from the machine's own mirror."""
    options = [
        f"-oDir::Etc::sourcelist={folder}/list", "-oDir::Etc::sourceparts=/dev/null",
        f"-oDir::State::lists={folder}/lists", f"-oDir::Cache={folder}",
    ]  # fmt: skip
    if not folder.exists():
        (folder / "lists/partial").mkdir(parents=True)
        sites = output(folder, "apt-get", "indextargets", "--no-release-info", "--format=$(REPO_URI)").split()
        mirror = next(site for site in sites if site.endswith("/debian/"))
        (folder / "list").write_text(f"deb-src {mirror} {DEBIAN} main\n")
        output(folder, "apt-get", *options, "update")
    return options


def download(project: Project, into: Path, work: Path) -> Path:
    name, version = project.name, project.version
    if project.source == "crate":
        output(into, "cargo", "info", "--quiet", f"{name}@{version}")
        home = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
        return next(home.glob(f"registry/cache/*/{name}-{version}.crate"))
    if project.source == "sdist":
        output(into, sys.executable, "-m", "pip", "download", "--no-deps", f"--no-binary={name}", f"{name}=={version}")
        return next(into.glob("*.tar.gz"))
    if project.source == "npm":
        output(into, "npm", "pack", "--silent", f"{name}@{version}")
        return next(into.glob("*.tgz"))
    output(into, "apt-get", *debian_sources(work / "apt"), "source", "--download-only", name)
    return next(into.glob(f"{name}_{version}*.orig.tar.?z"))


def prepare(project: Project, work: Path) -> None:
    tree = work / "projects" / project.name
    shutil.rmtree(tree, ignore_errors=True)
    tree.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as downloads:
        output(tree, "tar", "-xf", str(download(project, Path(downloads), work)), "--strip-components=1")
    if project.runner == "cargo":
        output(tree, "cargo", "test", "--quiet", "--no-run", *project.flags)
        # Some tests look there for the programs that Cargo built.
        (tree / "target").symlink_to(work / "target")
    elif project.runner == "pytest":
        output(tree, sys.executable, "-m", "venv", ".venv")
        output(tree, ".venv/bin/pip", "install", "--editable", ".", "pytest", *project.needs)
    elif project.runner == "go":
        output(tree, "go", "test", "-run", "^$", "./...")
    else:
        output(
            tree, "npm", "install", "--silent", "--no-save", "--ignore-scripts", "--legacy-peer-deps", *project.needs
        )
    output(tree, "git", "init", "--quiet")
    # Python writes its bytecode beside the source in any run of the tests.
    (tree / ".git/info/exclude").write_text("/target\n/.venv\n/node_modules\n__pycache__/\n")
    output(tree, "git", "add", "--all")
    output(tree, "git", "-c", "user.name=trial", "-c", "user.email=", "commit", "--quiet", "--message", project.version)


def snapshot(tree: Path) -> str:
    """Names the content of every file that git does not ignore."""
    output(tree, "git", "add", "--all")
    return output(tree, "git", "write-tree").strip()


def hunt(project: Project, work: Path, args: argparse.Namespace) -> None:
    tree, results = work / "projects" / project.name, work / args.results / project.name
    shutil.rmtree(results, ignore_errors=True)
    results.mkdir(parents=True)
    out = ["--out", str(results / "out")]

    record: dict[str, object] = {}
    if args.follow:
        record["plain"] = asdict(watch(tree, results / "plain.log", *PLAIN_RUN[project.runner], *project.flags))
    before = snapshot(tree)
    command = [args.deflake, "--budget", BUDGET, "--seed", "1", *out, *project.flags]
    record["hunt"] = asdict(watch(tree, results / "hunt.log", *command))

    flaky = [test for test in read_report(results)["tests"] if test["verdict"] == "flaky"]
    record["replays"] = {
        test["id"]: sum(
            watch(tree, results / "replay.log", args.deflake, "replay", *out, *shlex.split(test["replay"])[3:]).code
            == 1
            for _ in range(REPLAYS)
        )
        for test in flaky[:REPLAYED_AT_MOST]
        if args.follow
    }
    if flaky and args.follow:
        record["fix"] = asdict(watch(tree, results / "fix.log", args.deflake, "fix", "--budget", BUDGET, *out))
    record["changed"] = output(tree, "git", "diff", "--name-only", before, snapshot(tree)).splitlines()
    (results / "record.json").write_text(json.dumps(record))


def read_report(results: Path) -> dict[str, Any]:
    report = results / "out/report.json"
    return dict(json.loads(report.read_text())) if report.exists() else {"tests": []}


def figures(results: Path) -> dict[str, float]:
    record, report = json.loads((results / "record.json").read_text()), read_report(results)
    tests = report["tests"]
    flaky = [test for test in tests if test["verdict"] == "flaky"]
    has_all_runs = bool(tests) and report["stopped"] is None
    return {
        "ran": bool(tests),
        "tests": len(tests),
        "flaky": len(flaky),
        "plain too": sum(test["plain"]["failures"] > 0 for test in flaky),
        "proved": sum(bool((test["diagnosis"] or {}).get("proof")) for test in flaky),
        "broken": sum(test["verdict"] == "broken" for test in tests),
        "unconfirmed": sum(test["verdict"] == "unconfirmed" for test in tests),
        "replayed": len(record["replays"]),
        "5 in 5": sum(failures == REPLAYS for failures in record["replays"].values()),
        "patches": len(list(results.glob("out/patches/*.diff"))),
        "panics": sum(record[step]["has_panicked"] for step in ("hunt", "fix") if step in record),
        "changed": len(record["changed"]),
        "silent": any(record[step]["silence"] > 30 for step in ("hunt", "fix") if step in record),
        "50 runs": has_all_runs,
        # Only those can be set beside a loop of 50, whose time is that of one run, times 50.
        "hunt s": record["hunt"]["seconds"] * has_all_runs,
        "loop s": record.get("plain", {"seconds": 0})["seconds"] * 50 * has_all_runs,
    }


def add_up(folder: Path) -> None:
    rows = {record.parent.name: figures(record.parent) for record in sorted(folder.glob("*/record.json"))}
    columns = list(next(iter(rows.values())))
    rows[f"all {len(rows)}"] = {column: sum(row[column] for row in rows.values()) for column in columns}
    print(" " * 38, *columns, sep="  ")
    for name, row in rows.items():
        print(f"{name:38}", *(f"{row[column]:{len(column)}.0f}" for column in columns), sep="  ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["prepare", "hunt", "sum"])
    parser.add_argument("work", type=Path, help="the folder for projects and results, outside this repository")
    parser.add_argument("names", nargs="*", help="only these projects")
    parser.add_argument("--deflake", default="cargo-deflake", help="the binary")
    parser.add_argument("--results", default="results", help="the folder for this trial's results, within the other")
    parser.add_argument(
        "--hunts-only", dest="follow", action="store_false", help="time no plain run, and replay and fix nothing"
    )
    args = parser.parse_intermixed_args()
    work = args.work.resolve()
    if args.step == "sum":
        add_up(work / args.results)
        return
    if args.step == "hunt" and (os.geteuid() == 0 or [name for _, name in socket.if_nameindex()] != ["lo"]):
        parser.error("hunt as a user who is not root, in a network namespace that has only loopback")

    # One target folder, so that dependencies are built once.
    os.environ["CARGO_TARGET_DIR"] = str(work / "target")
    listed = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
    for name in args.names or listed:
        project = Project(name, **listed[name])
        print(name, flush=True)
        if args.step == "prepare":
            prepare(project, work)
        else:
            hunt(project, work, args)


if __name__ == "__main__":
    main()
