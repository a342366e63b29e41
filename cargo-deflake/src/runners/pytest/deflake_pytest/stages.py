"""Finds the order that the project's plugins insist on, by asking them to sort the tests a second time, reversed."""

from __future__ import annotations

from typing import Any

import pytest

HOOK = "pytest_collection_modifyitems"


def of(session: pytest.Session) -> list[int]:
    """For each test, how many groups of tests always run before its own."""
    items, manager = list(session.items), session.config.pluginmanager
    plugins = [hook.plugin for hook in getattr(manager.hook, HOOK).get_hookimpls()]

    def sorted_by(chosen: list[Any]) -> list[pytest.Item] | None:
        again = items[::-1]
        try:
            hook = manager.subset_hook_caller(HOOK, [plugin for plugin in plugins if plugin not in chosen])
            hook(session=session, config=session.config, items=again)
        except Exception:  # It cannot be asked twice.
            return None
        return again if len(again) == len(items) else None

    def sorts(plugin: Any) -> bool:
        is_pytests = getattr(plugin, "__name__", type(plugin).__module__).startswith("_pytest.")
        return not is_pytests and sorted_by([plugin]) not in (None, items[::-1])

    sorters = [plugin for plugin in plugins if sorts(plugin)]
    again = (sorters and sorted_by(sorters)) or items[::-1]
    place = {id(item): at for at, item in enumerate(again)}
    stages, stage, furthest = [], 0, 0
    for at, item in enumerate(items):
        stages.append(stage)
        furthest = max(furthest, place.get(id(item), len(items)))
        # Both orders begin with the same tests, so none of them ever comes later.
        stage += furthest == at
    return stages
