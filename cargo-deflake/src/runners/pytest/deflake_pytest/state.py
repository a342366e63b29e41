"""Finds the state that a test changed, by comparing snapshots. It reads objects without running their code."""

from __future__ import annotations

import collections
import functools
import logging
import os
import re
import sys
import types
from dataclasses import dataclass
from typing import Any

from .tracing import Sources

DEPTH = 4
MOST_ENTRIES = 200
MOST_VALUES = 200_000
SIMPLE = (type(None), bool, int, float, complex, str, bytes)
CACHE = type(functools.lru_cache()(abs))
ABSENT = "nothing"


@dataclass
class Change:
    name: str
    before: str
    after: str
    #: The file of the project's module that holds it, if one does.
    file: str | None

    def is_default(self) -> bool:
        """Whether it is the default value of an argument, which is spelled `function(name=)`."""
        return self.name.endswith("=)")

    def words(self) -> list[str]:
        return re.findall(r"\w+", self.name)


def show(value: Any, depth: int = 2) -> str:
    kind = type(value)
    if kind in SIMPLE:
        text = "a huge number" if kind is int and value.bit_length() > 4000 else repr(value)
    elif depth and issubclass(kind, dict):
        entries = list(dict.items(value))
        shown = (f"{show(key, 0)}: {show(item, depth - 1)}" for key, item in entries[:4])
        text = "{" + ", ".join(shown) + (f", and {len(entries) - 4} more}}" if len(entries) > 4 else "}")
    elif depth and kind in (list, tuple, set, frozenset, collections.deque):
        items = list(value)
        text = "[" + ", ".join(show(item, depth - 1) for item in items[:4])
        text += f", and {len(items) - 4} more]" if len(items) > 4 else "]"
    elif kind in (types.FunctionType, types.BuiltinFunctionType, type):
        text = value.__qualname__
    elif kind.__module__ in ("itertools", "decimal", "datetime"):
        text = re.sub(r" at 0x\w+", "", repr(value))
    else:
        text = f"<{kind.__name__}>"
    return text if len(text) <= 100 else text[:100] + ".."


def attributes(value: object) -> dict[str, Any]:
    try:
        found = type.__getattribute__(value, "__dict__") if issubclass(type(value), type) else None
        found = object.__getattribute__(value, "__dict__") if found is None else found
        return {name: item for name, item in list(found.items()) if type(name) is str and not name.startswith("__")}
    except (AttributeError, TypeError):
        return {}


class Snapshot:
    def __init__(self, sources: Sources) -> None:
        self.values: dict[str, tuple[str, str | None]] = {}
        self._seen: set[int] = set()
        self._modules = {name: module for name, module in list(sys.modules.items()) if module is not None}
        files = {}
        for name, module in self._modules.items():
            if issubclass(type(module), types.ModuleType):
                files[name] = sources.own(str(object.__getattribute__(module, "__dict__").get("__file__")))
        self._own = {name for name, file in files.items() if file}
        # Tests import what the code defines, so the code's modules go first and get to name it.
        for name in sorted(self._own, key=lambda name: ("test" in name, -name.count("."), name)):
            for attribute, value in attributes(self._modules[name]).items():
                self._visit(f"{name}.{attribute}", value, DEPTH, files[name])
        for name in files.keys() - self._own:
            if not name.startswith(("_pytest", "deflake_pytest")):
                for attribute, value in attributes(self._modules[name]).items():
                    self.values[f"{name}.{attribute}"] = (show(value, 0), None)
        # The tracer sets this one.
        self.values.pop("threading._trace_hook", None)
        self._visit_process()

    def _visit_process(self) -> None:
        loggers = {"": logging.root, **logging.Logger.manager.loggerDict}
        values = {f"os.environ[{name!r}]": show(value) for name, value in os.environ.items()}
        values.pop("os.environ['PYTEST_CURRENT_TEST']", None)
        values.update({f"sys.modules[{name!r}]": "a module" for name in self._modules})
        values["sys.path"] = show(sys.path)
        values["logging.disable"] = show(logging.root.manager.disable)
        for name, logger in loggers.items():
            if isinstance(logger, logging.Logger) and logger.level:
                values[f"logging.getLogger({name!r}).level"] = show(logger.level)
        self.values.update({name: (value, None) for name, value in values.items()})

    def _visit(self, name: str, value: Any, depth: int, file: str | None) -> None:
        kind = type(value)
        if kind not in SIMPLE and id(value) in self._seen:
            return
        self.values[name] = (show(value), file)
        if kind in SIMPLE or depth == 0 or len(self.values) > MOST_VALUES or issubclass(kind, types.ModuleType):
            return
        self._seen.add(id(value))
        parts: dict[str, Any] = {}
        if issubclass(kind, dict):
            parts = {f"[{show(key, 1)}]": item for key, item in list(dict.items(value))[:MOST_ENTRIES]}
        elif kind is CACHE:
            parts = {".cache_info().currsize": value.cache_info().currsize}
        elif kind is types.FunctionType:
            parts = _held_by(value)
        elif kind in (staticmethod, classmethod):
            parts = {"": value.__func__}
        elif (value if issubclass(kind, type) else kind).__module__ in self._own or kind is types.SimpleNamespace:
            parts = {f".{attribute}": item for attribute, item in attributes(value).items()}
        for part, item in parts.items():
            self._visit(name + part, item, depth - 1, file)

    def changes_since(self, before: Snapshot) -> list[Change]:
        imported = tuple(f"{name}." for name in self._modules.keys() ^ before._modules.keys())
        changes = []
        for name in sorted(self.values.keys() | before.values.keys()):
            (old, old_file), (new, file) = (
                before.values.get(name, (ABSENT, None)),
                self.values.get(name, (ABSENT, None)),
            )
            if old != new and not name.startswith(imported):
                changes.append(Change(name, old, new, file or old_file))
        return changes


def _held_by(function: types.FunctionType) -> dict[str, Any]:
    code, defaults = function.__code__, function.__defaults__ or ()
    named = dict(zip(reversed(code.co_varnames[: code.co_argcount]), reversed(defaults)))
    parts = {f"({name}=)": value for name, value in {**named, **(function.__kwdefaults__ or {})}.items()}
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        if _is_filled(cell):
            parts[f".<{name}>"] = cell.cell_contents
    return {**parts, **{f".{name}": value for name, value in attributes(function).items()}}


def _is_filled(cell: Any) -> bool:
    try:
        _ = cell.cell_contents
    except ValueError:
        return False
    return True


def most_telling(changes: list[Change], names: set[str]) -> list[Change]:
    """The few changes that best explain a failure in code which mentions `names`."""

    def is_part(inner: Change, outer: Change) -> bool:
        return inner.name.startswith((outer.name + "[", outer.name + ".", outer.name + "("))

    def weight(change: Change) -> tuple[bool, bool]:
        is_import = change.name.startswith("sys.modules[") and change.before == ABSENT
        is_mentioned = any(word in names for word in change.words()[1:])
        return is_mentioned and (change.file is not None or not is_import), change.file is not None

    best = max(map(weight, changes), default=None)
    kept = [change for change in changes if weight(change) == best][:MOST_ENTRIES]
    if best == (False, False):
        kept = [change for change in kept if change.before != ABSENT or change.name.startswith("os.environ")]
    # One changed entry says more than its whole container, and a container more than many entries.
    parts = {id(change): [other for other in kept if is_part(other, change)] for change in kept}
    hidden = {id(part) for inner in parts.values() if len(inner) > 1 for part in inner}
    return [change for change in kept if len(parts[id(change)]) != 1 and id(change) not in hidden][:3]


def declaration(change: Change, root: str) -> int | None:
    """The line of its module that defines it."""
    try:
        with open(os.path.join(root, change.file or ""), encoding="utf-8", errors="replace") as file:
            lines = file.read().split("\n")
    except OSError:
        return None
    for word in reversed(change.words()):
        pattern = re.compile(rf"\s*((def|class) {word}\b|{word}\s*(:[^=]+)?=[^=])")
        found = next((number for number, line in enumerate(lines, 1) if pattern.match(line)), None)
        if found:
            return found
    return None
