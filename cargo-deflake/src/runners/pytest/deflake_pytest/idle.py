"""Skips the waits of an asyncio loop that has only its own timers to wait for, and moves the clocks past them.

Work that we cannot see may make such a test fail, so deflake runs the trial again if any does.
"""

from __future__ import annotations

import selectors
import sys
import time
from collections.abc import Callable
from typing import Any

# How long the loop gets to do anything else before a wait is skipped.
REST = 0.001
LEAST_SKIP = 0.004


class Skipper:
    def __init__(self, on_first_skip: Callable[[], None]) -> None:
        #: In seconds.
        self.skipped = 0.0
        self._on_first_skip = on_first_skip

    def install(self) -> None:
        real = selectors.DefaultSelector.select

        def select(selector: Any, timeout: float | None = None) -> Any:
            if timeout is None or timeout < REST + LEAST_SKIP or not _is_idle(selector):
                return real(selector, timeout)
            ready = real(selector, REST)
            if not ready:
                self._skip(timeout - REST)
            return ready

        selectors.DefaultSelector.select = select  # type: ignore[method-assign,assignment]

    def _skip(self, seconds: float) -> None:
        if not self.skipped:
            self._on_first_skip()
            for name in ("monotonic", "perf_counter", "time"):
                self._move(name, lambda: self.skipped)
                self._move(f"{name}_ns", lambda: int(self.skipped * 1e9))
        self.skipped += seconds

    @staticmethod
    def _move(name: str, offset: Callable[[], float]) -> None:
        read = getattr(time, name)
        setattr(time, name, lambda: read() + offset())


def _is_idle(selector: Any) -> bool:
    """A loop always watches one socket of its own."""
    asyncio: Any = sys.modules.get("asyncio")
    is_loops = asyncio is not None and getattr(asyncio._get_running_loop(), "_selector", None) is selector
    return is_loops and len(selector.get_map()) == 1 and len(sys._current_frames()) == 1
