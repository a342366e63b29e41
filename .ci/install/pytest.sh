# shellcheck shell=bash disable=SC2154
# A real pytest with the plugins that shuffle, retry, distribute and measure, and the checkers for our Python.
if [ ! -x "$tools/pytest/bin/hypothesis" ]; then
  python3 -m venv "$tools/pytest"
  "$tools/pytest/bin/pip" install --quiet pytest pytest-randomly pytest-rerunfailures pytest-xdist pytest-cov ruff mypy \
    django pytest-django hypothesis
fi
# Not on PATH, where it would hide the system's Python from other tests.
export PYTEST_VENV="$tools/pytest"
