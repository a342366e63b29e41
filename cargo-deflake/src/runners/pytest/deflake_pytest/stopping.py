"""Lets a fixture finish its set-up or its teardown before an interrupt takes effect.

A budget or a timeout interrupts at any moment, and a fixture that is cut in two restores nothing.
"""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# The time that a fixture gets to finish, in case it is the fixture that hangs.
PATIENCE_SECONDS = 10

_get_handler, _set_handler, _Timer = signal.getsignal, signal.signal, threading.Timer
_is_deferring = False
_pending: threading.Timer | None = None


def _on_interrupt(*_: object) -> None:
    global _pending
    if not _is_deferring or _pending is not None:
        raise KeyboardInterrupt
    _pending = _Timer(PATIENCE_SECONDS, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    _pending.daemon = True
    _pending.start()


@contextmanager
def deferred() -> Iterator[None]:
    """Only for the time of fixtures, since tests and event loops look for Python's own handler."""
    global _is_deferring, _pending
    is_main = threading.current_thread() is threading.main_thread()
    if is_main and hasattr(signal, "pthread_kill") and _get_handler(signal.SIGINT) is signal.default_int_handler:
        _set_handler(signal.SIGINT, _on_interrupt)
    _is_deferring = True
    try:
        yield
    finally:
        _is_deferring = False
        if is_main and _get_handler(signal.SIGINT) is _on_interrupt:
            _set_handler(signal.SIGINT, signal.default_int_handler)
        if _pending is not None:
            _pending.cancel()
            _pending = None
            raise KeyboardInterrupt
