"""Keeps what fails outside the tests apart from their own failures."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pytest
from _pytest.skipping import xfailed_key

from .plan import Events

# Deflake shows each failure itself.
SUMMARIES = ("summary_errors", "summary_failures", "summary_warnings", "short_test_summary")


def watch_shared_teardown(item: pytest.Item, following: pytest.Item | None, events: Events) -> None:
    """pytest blames whichever test ran last for the failed teardown of a module's or a session's fixture.

    If that test is expected to fail, pytest accepts it.
    """

    def reporting(finalize: Callable[[], object], owner: str) -> Callable[[], None]:
        def finalize_and_report() -> None:
            try:
                finalize()
            except (Exception, pytest.fail.Exception):
                error = pytest.ExceptionInfo.from_current().getrepr(style="short")
                events.send("trouble", output=f"the teardown of {owner} failed, after {item.nodeid}\n{error}")

        return finalize_and_report

    expected = item.stash.get(xfailed_key, None)
    if expected is not None and expected.raises is None:
        return
    staying = following.listchain() if following is not None else []
    for node, (finalizers, _) in item.session._setupstate.stack.items():
        if node is not item and node not in staying:
            owner = "the session" if node is item.session else node.nodeid or node.name
            finalizers[:] = [reporting(finalize, owner) for finalize in finalizers]


def forget_failed_tests(session: pytest.Session, others: int) -> None:
    """Leaves the exit code to say only whether anything else failed: a collection, a plugin's check, a hook."""
    config: Any = session.config
    if session.testsfailed > others and hasattr(config, "_tmp_path_factory"):
        # Or pytest might remove the files of the failed tests, as it does after a clean run.
        config._tmp_path_factory._retention_policy = "all"
    session.testsfailed = others


def shorten_summary(config: pytest.Config) -> None:
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    for name in SUMMARIES if reporter is not None else ():
        setattr(reporter, name, lambda: None)
