"""What deflake asks of this process, and the file of events in which it answers. See `protocol.rs`."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field, fields
from json import dumps
from os import write

VARIABLE = "DEFLAKE_PYTEST"


@dataclass
class Plan:
    #: `list`, `run` or `serve`.
    mode: str
    events: str
    socket: str = ""
    #: The folder that paths in reports start from.
    root: str = ""
    #: Each test's index in its unit, its name, its place among the cases of its function, and how many those are.
    tests: list[tuple[int, str, int, int]] = field(default_factory=list)
    seed: int = 0
    naps: object = None
    locate: bool = False
    gate: bool = False
    skipsWaits: bool = False

    @staticmethod
    def take() -> Plan:
        with open(os.environ.pop(VARIABLE), encoding="utf-8") as file:
            given = json.load(file)
        # The probe applies the other conditions.
        return Plan(**{known.name: given[known.name] for known in fields(Plan) if known.name in given})


class Events:
    """Holds on to the functions that it needs, since a test may replace them in their modules."""

    def __init__(self, path: str) -> None:
        self._descriptor = os.open(path, os.O_WRONLY | os.O_APPEND)

    def send(self, event: str, **details: object) -> None:
        # A lone surrogate is not valid in JSON that others read.
        line = dumps({"event": event, **details}, ensure_ascii=False).encode("utf-8", "replace") + b"\n"
        while line:
            line = line[write(self._descriptor, line) :]
