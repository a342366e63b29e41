"""Runs the tests of a plan in its order, and reports on each."""

from __future__ import annotations

import os
import sys
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pytest

from . import entropy, idle, outside, probe, state, stopping
from .listing import Index
from .plan import Events, Plan
from .tracing import Sources, Tracer

# The command keeps no more of a failure than this.
MOST_OUTPUT = 32_000


class Trial:
    def __init__(self, session: pytest.Session, index: Index, plan: Plan) -> None:
        self._session, self._index, self._plan = session, index, plan
        self.events = Events(plan.events)
        self._root = plan.root
        self._hash_seed = os.environ.get("PYTHONHASHSEED")
        self._sources = Sources(self._root)
        self._tracer = Tracer(self._sources) if plan.naps or plan.locate else None
        self._skipper = idle.Skipper(lambda: self.events.send("skipped"))
        self._reports: list[pytest.TestReport] = []
        self._runs: Counter[int] = Counter()
        self._spent: set[int] = set()
        self._changes: list[tuple[int, pytest.Item, list[state.Change]]] = []

    # Freezegun replaces the clocks among each module's globals, but not among a class's.
    _clock = staticmethod(time.perf_counter)

    def run(self) -> None:
        self._session.config.pluginmanager.register(self, "deflake-trial")
        outside.shorten_summary(self._session.config)
        uncollected = self._session.testsfailed
        probe.hide_housekeeping()
        probe.report_thread_starts()
        if self._plan.skipsWaits:
            self._skipper.install()
        tests = []
        for test, name, place, count in self._plan.tests:
            item = self._index.find(name, place, count)
            if item is None:
                print(f"{name} was not collected this time: the ids of tests change between runs", file=sys.stderr)
            else:
                tests.append((test, name, item))
        planned = Counter(test for test, _, _ in tests)
        for at, (test, name, item) in enumerate(tests):
            self.events.send("start", test=test)
            if test in self._spent:
                self.events.send("finish", test=test, status="skipped", time=0, output="")
                continue
            cases = _cases(item) if planned[test] > 1 else None
            rest = (tests[later] for later in range(at + 1, len(tests)))
            coming = (other for number, _, other in rest if number not in self._spent)
            self._run_one(test, name, item, self._named_next(item, coming))
            if planned[test] > 1 and (cases != _cases(item) or _runs_only_once(item)):
                self._spent.add(test)
        self._report_changes()
        outside.forget_failed_tests(self._session, uncollected)

    def _named_next(self, item: pytest.Item, coming: Iterator[pytest.Item]) -> pytest.Item | None:
        """After a test, pytest tears down whatever the one that is named as the next does not need."""
        following = next(coming, None)
        if following is not item:
            return following
        # With a test from another file named, all but the session's fixtures are made afresh for the repeat.
        stranger = next((other for other in self._session.items if other.location[0] != item.location[0]), None)
        if stranger is None:
            return None
        # The repeat may yet be skipped, so nothing may stay that the test after it does not need.
        after = next((other for other in coming if other is not item), stranger)
        return min(stranger, after, key=lambda other: len({*other.listchain()} & {*item.listchain()}))

    def _run_one(self, test: int, name: str, item: pytest.Item, following: pytest.Item | None) -> None:
        self._runs[test] += 1
        if self._runs[test] > 1 and getattr(item, "cls", None) is not None:
            # A method gets a new instance of its class.
            vars(item).pop("_instance", None)
            vars(item)["_obj"] = None
        before = state.Snapshot(self._sources) if self._plan.locate else None
        if self._tracer:
            self._tracer.names.clear()
        entropy.seed_test(f"{self._plan.seed} {name} {self._runs[test]}")
        entropy.seed_reseeding(item.config, f"{self._plan.seed} {self._runs[test]}")
        self._reports, skipped = [], self._skipper.skipped
        probe.tell(f"test/{name}")
        probe.pause()
        started = self._clock()
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        # A fixture that freezes time makes pytest's own figure wrong by years.
        taken = min(sum(max(report.duration, 0) for report in self._reports), self._clock() - started)
        probe.tell("test/")
        if before:
            self._changes.append((test, item, state.Snapshot(self._sources).changes_since(before)))
        failed = [report for report in self._reports if report.failed]
        # An expected failure has done what its author expects. Under `--setup-only` there is no call at all.
        has_run = any(
            hasattr(report, "wasxfail") or (report.passed and report.when == "call") for report in self._reports
        )
        self.events.send(
            "finish",
            test=test,
            status="failed" if failed else "passed" if has_run else "skipped",
            time=1000 * (taken + self._skipper.skipped - skipped),
            output=self._describe(failed) if failed else "",
        )

    def _describe(self, failed: list[pytest.TestReport]) -> str:
        """The command takes the first line as the message, and the first place as the failure's."""
        parts = []
        crash = getattr(failed[0].longrepr, "reprcrash", None)
        if crash is not None:
            message = crash.message.strip().partition("\n")[0]
            parts.append(f"{message}\n  at {self._place(failed[0].longrepr)}")
        parts += [report.longreprtext for report in failed]
        parts += [f"-- {title}\n{text}" for title, text in self._reports[-1].sections]
        text = "\n\n".join([*parts, f"PYTHONHASHSEED={self._hash_seed}\n"])
        half = MOST_OUTPUT // 2
        return text if len(text) <= MOST_OUTPUT else f"{text[:half]}\n[..]\n{text[-half:]}"

    def _place(self, failure: Any) -> str:
        """The innermost line of the project's own, since unittest and mock raise from inside Python's library."""
        entries = getattr(getattr(failure, "reprtraceback", None), "reprentries", [])
        places = [getattr(entry, "reprfileloc", None) for entry in entries] + [failure.reprcrash]
        for place in filter(None, reversed(places)):
            file = self._sources.own(os.path.normpath(self._session.config.invocation_params.dir / place.path))
            if file:
                return f"{file}:{place.lineno}"
        return f"{failure.reprcrash.path}:{failure.reprcrash.lineno}"

    def _report_changes(self) -> None:
        """The last test is the one that failed, so the changes that its code could see come first."""
        for test, item, changes in self._changes:
            for change in state.most_telling(changes, self._tracer.names if self._tracer else set()):
                line = state.declaration(change, self._root) if change.file else None
                own = (str(item.config.rootpath / item.location[0]), (item.location[1] or 0) + 1)
                place = (change.file, line) if line else own
                details = {"name": change.name, "before": change.before, "after": change.after}
                self.events.send("changed", test=test, line=place, isDefault=change.is_default(), **details)

    def _observed(self) -> Iterator[None]:
        probe.resume()
        if self._tracer:
            self._tracer.start()
        yield
        if self._tracer:
            self._tracer.stop()
        probe.pause()

    # As the innermost wrappers, these leave out pytest's own timing, capture and reporting.
    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_setup(self) -> Iterator[None]:
        with stopping.deferred():
            yield from self._observed()

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Iterator[None]:
        return (yield from self._observed())

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item, nextitem: pytest.Item | None) -> Iterator[None]:
        outside.watch_shared_teardown(item, nextitem, self.events)
        with stopping.deferred():
            yield from self._observed()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)


def _runs_only_once(item: Any) -> bool:
    """A doctest gets its globals once. Hypothesis repeats a test itself, and refuses a method's second instance."""
    if not isinstance(item, pytest.Function) or item.get_closest_marker("hypothesis") is not None:
        return True
    return hasattr(item, "callspec") and _can_run_dry(item.callspec.params, depth=4)


def _can_run_dry(value: object, depth: int) -> bool:
    """Whether it holds a generator, a stream or another iterator, which looks the same once it has been used up."""
    if isinstance(value, Iterator):
        return True
    parts = value.values() if type(value) is dict else value if isinstance(value, (list, tuple)) else ()
    return depth > 0 and any(_can_run_dry(part, depth - 1) for part in parts)


def _cases(item: Any) -> str:
    try:
        return repr(item.callspec.params)
    except Exception:  # It has none, or one of them cannot be shown.
        return ""
