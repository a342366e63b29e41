#!/usr/bin/env python3
"""Times `explain --log` on each flaky test of a Rust library, given only a log of one failure.

A hunt supplies the failures' output, and leaves the builds warm. Each log is then explained with another seed and an
empty output folder.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any


def log_of(tests: list[dict[str, Any]], failed: dict[str, Any]) -> str:
    results = [f"test {test['name']} ... {'FAILED' if test is failed else 'ok'}" for test in tests]
    output = [f"---- {failed['name']} stdout ----", failed["failure"]["output"]]
    end = ["failures:", *output, "failures:", "error: test failed, to rerun pass `--lib`"]
    if failed["failure"]["status"] == "timed-out":
        results.remove(f"test {failed['name']} ... FAILED")
        end = [f"test {failed['name']} has been running for over 60 seconds"]
    return "\n".join(["Run cargo test", *results, *end, ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("project", type=Path)
    parser.add_argument("--report", type=Path, help="the report.json of a hunt that has already run")
    args = parser.parse_args()

    def run(*words: object) -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as out:
            command = [str(word) for word in (args.binary.resolve(), *words, "--out", out)]
            subprocess.run(command, cwd=args.project, capture_output=True, check=False)
            report: dict[str, Any] = json.loads(Path(out, "report.json").read_text())
            return report

    tests = (json.loads(args.report.read_text()) if args.report else run("--lib", "--seed", 1))["tests"]
    times, proved = [], 0
    for known in [test for test in tests if test["verdict"] == "flaky"]:
        with tempfile.NamedTemporaryFile("w") as log:
            print(log_of(tests, known), file=log, flush=True)
            report = run("explain", "--log", log.name, "--seed", 77)
        found = report["tests"][0]["diagnosis"] or {}
        proved += bool(found.get("proof")) and found["cause"] == known["diagnosis"]["cause"]
        times.append(report["seconds"])
        print(f"{times[-1]:6.1f} s  {known['name']}: {found.get('cause')}{'' if found.get('proof') else ', unproved'}")
    print(f"the hunt's cause was proved for {proved} of {len(times)}, in a median of {statistics.median(times):.1f} s")


if __name__ == "__main__":
    main()
