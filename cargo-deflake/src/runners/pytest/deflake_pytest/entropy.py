"""Seeds the generators that tests share for each test, so that its draws do not depend on what ran before it."""

from __future__ import annotations

import random
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from weakref import WeakKeyDictionary
from zlib import crc32

_seed = random.seed
# Whether the code that is running works for several tests: an import, or a fixture of wider scope.
_is_shared = True
# Generators that such code has seeded. The project has made them repeatable, so they are left alone.
_pinned: set[str] = set()
_numpy_seed: Any = None
_seeds_plugin = False
_seed_own = random.Random.seed
# The generators that such code has left to seed themselves, each with the place that made it.
_unseeded: WeakKeyDictionary[random.Random, str] = WeakKeyDictionary()


def _noticing(name: str, seed: Any) -> Any:
    def noticed(*arguments: Any, **named: Any) -> Any:
        if _is_shared and any(value is not None for value in (*arguments, *named.values())):
            _pinned.add(name)
        return seed(*arguments, **named)

    return noticed


def _seed_noticed(self: random.Random, a: Any = None, version: int = 2) -> None:
    # A subclass may not be hashable.
    with suppress(TypeError):
        if a is not None:
            _unseeded.pop(self, None)
        elif _is_shared:
            caller = sys._getframe(1).f_back
            _unseeded[self] = f"{caller.f_globals.get('__name__')}:{caller.f_lineno}" if caller else ""
    _seed_own(self, a, version)


def _pinning(method: Any) -> Any:
    """A generator whose state is copied must go on in step with the copy."""

    def noticed(self: random.Random, *arguments: Any, **named: Any) -> Any:
        with suppress(TypeError):
            _unseeded.pop(self, None)
        return method(self, *arguments, **named)

    return noticed


def seed_imports(hash_seed: str) -> None:
    random.Random.getstate = _pinning(random.Random.getstate)  # type: ignore[method-assign]
    random.Random.setstate = _pinning(random.Random.setstate)  # type: ignore[method-assign]
    random.Random.seed = _seed_noticed  # type: ignore[method-assign]
    _seed(hash_seed)
    random.seed = _noticing("random", _seed)


def end_imports() -> None:
    global _is_shared, _numpy_seed
    _is_shared = False
    numpy: Any = sys.modules.get("numpy.random")
    if numpy is not None:
        # It was imported out of our sight, but a generator that was seeded with a number keeps no seed sequence.
        with suppress(AttributeError):
            if numpy.mtrand._rand._bit_generator._seed_seq is None:
                _pinned.add("numpy")
        _numpy_seed = numpy.seed
        numpy.seed = _noticing("numpy", _numpy_seed)


@contextmanager
def shared_by_tests(is_shared: bool) -> Iterator[None]:
    global _is_shared
    before, _is_shared = _is_shared, is_shared
    try:
        yield
    finally:
        _is_shared = before


def seed_test(key: str) -> None:
    if "random" not in _pinned:
        _seed(key)
    if _numpy_seed is not None and "numpy" not in _pinned:
        _numpy_seed(crc32(key.encode()))
    made: Counter[str] = Counter()
    for generator, place in list(_unseeded.items()):
        made[place] += 1
        _seed_own(generator, f"{key} {place} {made[place]}")


def take_over_reseeding(config: Any, seed: int) -> None:
    """pytest-randomly goes on reseeding each test, from our seed unless the team has set one."""
    global _seeds_plugin
    _seeds_plugin = getattr(config.option, "randomly_seed", None) in ("default", "last")
    if _seeds_plugin:
        config.option.randomly_seed = seed


def seed_reseeding(config: Any, key: str) -> None:
    if _seeds_plugin:
        # Its older versions add to the seed, and NumPy takes only 32 bits.
        config.option.randomly_seed = crc32(key.encode()) // 2 + 1
