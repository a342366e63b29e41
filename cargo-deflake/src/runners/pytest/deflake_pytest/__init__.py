"""Deflake's pytest plugin. PYTEST_DONT_REWRITE"""

import sys

# These modules are in a temp folder, and compiling them at each start would take longer than many suites do.
_before, sys.dont_write_bytecode = sys.dont_write_bytecode, False
try:
    from .hooks import *  # noqa: F403
finally:
    sys.dont_write_bytecode = _before
