#!/usr/bin/env python3
"""Times deflake on a pytest project beside a shell loop over pytest-randomly, or beside detect-test-pollution.

Run it in the project, in an environment that has the peer. It prints both times and their ratio.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ORDERS = 50


@dataclass
class Cost:
    wall: float
    cpu: float
    output: str


def measure(*command: str) -> Cost:
    def used() -> float:
        times = os.times()
        return times.children_user + times.children_system

    wall, cpu = time.monotonic(), used()
    done = subprocess.run(command, check=False, capture_output=True, text=True)
    return Cost(time.monotonic() - wall, used() - cpu, done.stdout + done.stderr)


def compare(ours: Cost, peer: str, theirs: Cost) -> None:
    print(f"deflake: {ours.wall:.1f} s, {ours.cpu:.1f} s of CPU")
    print(f"{peer}: {theirs.wall:.1f} s, {theirs.cpu:.1f} s of CPU")
    print(f"ratio: {ours.wall / theirs.wall:.2f}, {ours.cpu / theirs.cpu:.2f} of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("deflake", help="the binary to time")
    parser.add_argument("tests", help="the file or folder of tests")
    parser.add_argument("--victim", help="time the search for this test's polluter, in place of the orders")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as out:
        common = ["--seed", "1", "--plain", "--out", out, "--runner", "pytest", "--", args.tests]
        if args.victim:
            ours = measure(args.deflake, "explain", args.victim, "--runs", "4", *common)
        else:
            ours = measure(args.deflake, "--runs", str(ORDERS), "--no-explain", *common)
        tests = json.loads(Path(out, "report.json").read_text())["tests"]
    if args.victim:
        print("deflake blames", *tests[0]["diagnosis"]["culprits"])
        # It names its own module as a plugin, so `python -m` cannot start it.
        peer = str(Path(sys.executable).with_name("detect-test-pollution"))
        theirs = measure(peer, "--failing-test", args.victim, "--tests", args.tests)
        print("detect-test-pollution says", theirs.output.strip().splitlines()[-1])
        compare(ours, "detect-test-pollution", theirs)
        return
    if any(test["verdict"] != "skipped" and test["runs"] < ORDERS for test in tests):
        sys.exit(f"some tests did not get their runs:\n{ours.output}")
    loop = f'for seed in $(seq {ORDERS}); do "$0" -m pytest -q --randomly-seed="$seed" "$1"; done'
    theirs = measure("sh", "-c", loop, sys.executable, args.tests)
    if theirs.output.count(" passed") < ORDERS:
        sys.exit(f"the loop did not run:\n{theirs.output[-2000:]}")
    compare(ours, "the loop", theirs)


if __name__ == "__main__":
    main()
