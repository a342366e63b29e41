#!/usr/bin/env python3
"""Times the first failure of each race in tests/fixtures/races, under the scheduler and in a plain loop, in one go.

It also times the second build.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

FIXTURE = Path(__file__).resolve().parent.parent / "tests/fixtures/races"
HANG_S = 2  # A plain run that takes longer has deadlocked.


def timed(*command: str) -> tuple[float, str]:
    started = time.monotonic()
    done = subprocess.run(command, check=False, capture_output=True, text=True)
    return time.monotonic() - started, done.stdout


def plain_loop(binary: str, test: str, cap: float) -> tuple[float, bool]:
    """The time to the first failure or to the cap, and whether there was one. A hang counts from when it began."""
    started = time.monotonic()
    while (taken := time.monotonic() - started) < cap:
        try:
            if subprocess.run([binary, "--exact", test], check=False, capture_output=True, timeout=HANG_S).returncode:
                return time.monotonic() - started, True
        except subprocess.TimeoutExpired:
            return taken, True
    return cap, False


def scheduled(journal: Path, test: str) -> tuple[float, int]:
    """What a test's schedules took up to the first that failed, and how many there were."""
    trials = [json.loads(line) for line in journal.read_text().splitlines()[1:]]
    own = [trial for trial in trials if trial.get("tests") == [test] and "schedule" in "".join(trial["conditions"])]
    count = next(at + 1 for at, trial in enumerate(own) if trial["failed"])
    return sum(trial["seconds"] for trial in own[:count]), count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("deflake", type=lambda path: str(Path(path).resolve()), help="the binary to time")
    parser.add_argument("--cap", type=float, default=10, help="seconds for each plain loop")
    args = parser.parse_args()
    os.environ["RUST_BACKTRACE"] = "0"
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(shutil.copytree(FIXTURE, Path(folder) / "races"))
        Path("Cargo.toml.in").rename("Cargo.toml")
        timed("cargo", "fetch")
        build, messages = timed("cargo", "test", "--no-run", "--message-format=json")
        binary = next(filter(None, (json.loads(line).get("executable") for line in messages.splitlines())))
        replay = [args.deflake, "replay", "a_berth_goes_to_one_ship", "--with", "schedule=fixed"]
        cold, warm = timed(*replay)[0], timed(*replay)[0]
        print(f"builds: plain {build:.1f} s; the second {cold - warm:.1f} s, once; a replay after that {warm:.1f} s")

        timed(args.deflake, "--seed=1", "--runs=1", "--jobs=1", "--only=schedule", "--timeout=5s", "--out=out")
        ratios = []
        for test in json.loads(Path("out/report.json").read_text())["tests"]:
            if test["verdict"] == "flaky":
                ours, count = scheduled(Path("out/runs/trials.jsonl"), test["name"])
                loop, has_failed = plain_loop(binary, test["name"], args.cap)
                ratios.append(loop / ours)
                end = "failed" if has_failed else "never failed"
                print(f"{test['name']}: {ours * 1000:.0f} ms in {count} schedules; the loop {end} in {loop:.2f} s")
        print(f"{len(ratios)} races; at the median the scheduler is {statistics.median(ratios):.0f} times sooner")


if __name__ == "__main__":
    main()
