"""Talks to the probe, which hears calls of `access` on made-up paths. Without the probe they do nothing."""

from __future__ import annotations

import functools
import sys
import threading
from os import access
from typing import Any

# Work that pytest and Python do inside a test, and that says nothing about the test.
HOUSEKEEPING = (
    ("_pytest.runner", None, "_update_current_test_var"),
    ("_pytest.tmpdir", "TempPathFactory", "mktemp"),
    ("_pytest.tmpdir", "TempPathFactory", "getbasetemp"),
    ("_pytest.assertion.rewrite", None, "_write_pyc"),
    ("_pytest.assertion.rewrite", None, "try_makedirs"),
    ("_pytest.cacheprovider", "Cache", "set"),
    ("_frozen_importlib_external", "SourceFileLoader", "set_data"),
    ("_frozen_importlib_external", "FileFinder", "_fill_cache"),
    ("logging", "LogRecord", "__init__"),
    # In Python 3.11, taking a lock, even that of a file, reads the monotonic clock.
    ("logging", "Handler", "acquire"),
    ("logging", "StreamHandler", "emit"),
    ("logging", None, "_acquireLock"),
)


class _Thread(threading.local):
    is_paused = False


_thread = _Thread()


def tell(message: str) -> None:
    access(b"/.deflake/" + message.encode("utf-8", "replace").replace(b"\0", b""), 0)


def pause() -> None:
    _thread.is_paused = True
    access(b"/.deflake/pause", 0)


def resume() -> None:
    _thread.is_paused = False
    access(b"/.deflake/resume", 0)


def _unobserved(function: Any) -> Any:
    @functools.wraps(function)
    def paused(*arguments: Any, **named: Any) -> Any:
        if _thread.is_paused:
            return function(*arguments, **named)
        pause()
        try:
            return function(*arguments, **named)
        finally:
            resume()

    return paused


def hide_housekeeping() -> None:
    for module, holder, name in HOUSEKEEPING:
        owner = sys.modules.get(module) if holder is None else getattr(sys.modules.get(module), holder, None)
        if hasattr(owner, name):
            setattr(owner, name, _unobserved(getattr(owner, name)))


def report_thread_starts() -> None:
    """`Thread.start` waits for its thread to begin, so a late start must come after that, just before `run`."""

    def started(*_: object) -> None:
        sys.setprofile(None)
        tell("thread")

    tell("late-threads")
    threading.setprofile(started)
