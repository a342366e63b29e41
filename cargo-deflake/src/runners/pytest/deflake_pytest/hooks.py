"""Lists the tests, or runs the ones that a plan names."""

from __future__ import annotations

import gc
import os
import sys
import tempfile
from collections.abc import Generator, Iterator
from typing import Any

import pytest

from . import entropy, forking, listing, stages
from .plan import Events, Plan
from .trial import Trial

# These would run a test again, or elsewhere.
RETRY_PLUGINS = ("rerunfailures", "flaky", "pytest-retry", "retry")
# The project's own `addopts` may use any of these flags, so their plugins stay loaded and only the options change.
OPTIONS: dict[str, object] = {
    "numprocesses": 0,
    "dist": "no",
    "tx": [],
    "looponfail": False,
    "maxfail": 0,
    "lf": False,
    "failedfirst": False,
    "newfirst": False,
    "stepwise": False,
    "usepdb": False,
    "trace": False,
    "randomly_reorganize": False,
    "random_order_enabled": False,
    "random_order_bucket": "none",
    "basetemp": None,
    "tbstyle": "short",
    "color": "no",
    "no_header": True,
}
# The gate stands in for the team's own run, and so keeps these: a coverage threshold can fail it.
REPORTS: dict[str, object] = {"xmlpath": None, "htmlpath": None, "cov_source": []}

HASH_SEED = os.environ.get("PYTHONHASHSEED", "")
PLAN = Plan.take()


def _leave_python_path() -> None:
    """A process that a test starts must see the project's own PYTHONPATH."""
    _, _, own = os.environ.pop("PYTHONPATH", "").partition(os.pathsep)
    if own:
        os.environ["PYTHONPATH"] = own


def _freeze() -> None:
    """Hides all that there is from the garbage collector, whose searches would otherwise slow every start."""
    if not PLAN.gate and hasattr(gc, "freeze"):
        gc.freeze()


_freeze()
_leave_python_path()
entropy.seed_imports(HASH_SEED)
_start = forking.Start()
_trial: Trial | None = None


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Iterator[None]:
    """Runs once pytest has set up its capture, and before any of the project's code."""
    # pytest-cov starts measuring in this hook.
    if not PLAN.gate:
        early_config.known_args_namespace.cov_source = []
    tempfile.tempdir = None
    _start.note_open_files()
    yield


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, Any, None]:
    for name, value in {**OPTIONS, **({} if PLAN.gate else REPORTS)}.items():
        if hasattr(config.option, name):
            setattr(config.option, name, value)
    entropy.take_over_reseeding(config, int(HASH_SEED or 1))
    for name in RETRY_PLUGINS:
        plugin = config.pluginmanager.get_plugin(name)
        if plugin is not None:
            config.pluginmanager.unregister(plugin)
    outcome = yield
    if _trial is not None:
        _trial.events.send("torndown")
        if PLAN.mode == "serve":
            forking.leave(outcome.get_result)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "flaky: deflake runs such a test once")


@pytest.hookimpl(hookwrapper=True)
def pytest_fixture_setup(fixturedef: Any) -> Iterator[None]:
    with entropy.shared_by_tests(fixturedef.scope != "function"):
        yield


def pytest_collectreport(report: pytest.CollectReport) -> None:
    if report.failed:
        Events(PLAN.events).send("uncollected", name=report.nodeid, output=report.longreprtext)


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session: pytest.Session) -> bool:
    global _trial
    if session.testsfailed and not session.config.option.continue_on_collection_errors:
        raise session.Interrupted("errors during collection")
    entropy.end_imports()
    index = listing.Index(session.items)
    obstacle = None if PLAN.mode == "run" else _start.obstacle(session.config)
    if PLAN.mode == "list":
        tests = [listing.describe(name, index) for name in index.by_name]
        for test, stage in zip(tests, stages.of(session)):
            test["stage"] = stage
        Events(PLAN.events).send(
            "listed",
            tests=tests,
            python=sys.executable,
            toolchain="pytest {} on Python {}.{}.{}".format(pytest.__version__, *sys.version_info[:3]),
            obstacle=obstacle,
            has_set_order=any(item.get_closest_marker(mark) for item in session.items for mark in ("order", "run")),
        )
    elif PLAN.mode == "run" or obstacle is None:
        # A copy would pay for every page that the collector touches. In a new process, tests see the heap as it is.
        if PLAN.mode == "serve":
            forking.warm_up()
            _freeze()
        elif hasattr(gc, "unfreeze"):
            gc.unfreeze()
        _trial = Trial(session, index, PLAN if PLAN.mode == "run" else forking.serve(PLAN.socket))
        _trial.run()
        _freeze()
    return True
