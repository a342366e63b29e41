"""What planted switches call. The imported names are bound early, since a test may mock them."""

from __future__ import annotations

from datetime import date, timedelta
from os import O_APPEND, O_RDONLY, O_WRONLY, close, getpid, path, read, write
from os import open as open_file
from time import sleep
from typing import Any

_CHOSEN, _COUNTS = (path.join(path.dirname(__file__), name) for name in ("chosen", "counts"))
_FAR, _NEAR = 1, 2
_ALWAYS, _ONCE, _HOLD = range(3)
# By process, since each trial may be a fork.
_states: dict[int, tuple[list[int], dict[int, int]]] = {}


def on(switch: int) -> int:
    if getpid() not in _states:
        file = open_file(_CHOSEN, O_RDONLY)
        _states[getpid()] = [int(word) for word in read(file, 100).split()], {}
        close(file)
    (chosen, bug, mode), counts = _states[getpid()]
    count = counts[switch] = counts.get(switch, 0) + 1
    if chosen in (0, switch) and (count <= 64 or count & (count - 1) == 0):
        _note(switch, count)
    for _ in range(30 if (chosen, mode, count) == (switch, _HOLD, 1) else 0):
        sleep(0.005)
        if counts[switch] > 1:
            _note(0, 1)
            sleep(0.05)
            break
    return bug if chosen == switch and (mode == _ALWAYS or (mode, count) == (_ONCE, 1)) else 0


def _note(switch: int, count: int) -> None:
    file = open_file(_COUNTS, O_APPEND | O_WRONLY)
    write(file, b"%d %d\n" % (switch, count))
    close(file)


def enter(switch: int) -> int:
    bug = on(switch)
    if bug == 1:
        raise RuntimeError("a planted bug")
    return bug


def flip(switch: int, condition: Any) -> Any:
    return not condition if on(switch) else condition


def pick(switch: int, right: Any, wrong: Any) -> Any:
    return wrong if on(switch) else right


def alter(switch: int, alterations: int, constants: list[Any], value: Any) -> Any:
    bug = on(switch)
    if bug <= alterations:
        return _altered(value, bug) if bug else value
    constant = constants[bug - alterations - 1]
    is_alike = type(value) in ((str,) if isinstance(constant, str) else (int, float))
    return constant if is_alike else value


def _altered(value: Any, bug: int) -> Any:
    kind = type(value)
    if kind is bool:
        return not value
    if kind in (int, float):
        return value * 2 + 100 if bug == _FAR else value + 1 if bug == _NEAR else value - 1
    if isinstance(value, (date, timedelta)):
        return value + timedelta(days=100 if bug == _FAR else 1 if bug == _NEAR else -1)
    # A shorter path could be one that the test goes on to remove.
    if kind is str and not {"/", "\\", "."} & set(value[-2:]):
        return value + "~" if bug == _FAR or len(value) < 2 else value[:-1] + "~" * (bug == _NEAR or "/" in value)
    if kind in (list, tuple, set) and value:
        *rest, last = value
        return kind([*value, last] if bug == _FAR else [*rest, _altered(last, bug)] if bug == _NEAR else rest)
    if kind is dict:
        return {key: _altered(item, bug) for key, item in value.items()}
    return value
