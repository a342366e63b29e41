"""The fork server: collects once, then gives each trial a copy of this process.

Deflake connects for each trial, and says what variables and outputs the copy is to have. `sys/forked.rs` has the rest.
"""

from __future__ import annotations

import atexit
import json
import os
import random
import select
import signal
import socket
import stat
import struct
import sys
import sysconfig
import tempfile
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

import pytest

from . import probe
from .plan import Plan

TEMP_VARIABLES = ("TMPDIR", "TMP", "TEMP")
SESSION_HOOKS = ("pytest_sessionstart", "pytest_sessionfinish", "pytest_unconfigure", "pytest_runtestloop")


def _open_files() -> dict[int, os.stat_result]:
    found = {}
    with suppress(OSError):
        for name in os.listdir("/proc/self/fd"):
            with suppress(OSError):
                found[int(name)] = os.fstat(int(name))
    return found


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


# Where output went before pytest began to capture it.
_OUTPUTS = {_identity(status): number for number, status in _open_files().items() if number in (1, 2)}


class Start:
    """Judges whether what importing the tests did can be shared among copies."""

    def __init__(self) -> None:
        self._files: set[tuple[int, int]] = set()

    def note_open_files(self) -> None:
        self._files = {_identity(status) for status in _open_files().values()}

    def obstacle(self, config: pytest.Config) -> str | None:
        if len(sys._current_frames()) > 1:
            return "importing the tests starts a thread"
        if tempfile.tempdir is not None:
            return "importing the tests uses the temp folder"
        for status in _open_files().values():
            if _identity(status) not in self._files and not stat.S_ISCHR(status.st_mode):
                return "importing the tests opens a file or a socket"
        with suppress(OSError), open(f"/proc/self/task/{os.getpid()}/children") as children:
            if children.read().strip():
                return "importing the tests starts a process"
        # Each copy ends the session, which must not undo what was done once for all of them.
        installed = {id(plugin) for plugin, _ in config.pluginmanager.list_plugin_distinfo()}
        installed.add(id(sys.modules[__package__]))
        for plugin in config.pluginmanager.get_plugins():
            file = getattr(plugin, "__file__", None) or ""
            is_projects = file.endswith("conftest.py") or (
                file.startswith(str(config.rootpath)) and "-packages" not in file
            )
            for hook in SESSION_HOOKS:
                if is_projects and id(plugin) not in installed and hasattr(plugin, hook):
                    return f"a {os.path.basename(file)} has {hook}"
        return None


def warm_up() -> None:
    """Fills the caches that each copy would otherwise fill: most of them at its first failure."""
    sysconfig.get_path("stdlib")
    try:
        raise AssertionError
    except AssertionError:
        pytest.ExceptionInfo.from_current().getrepr(style="short")


def serve(path: str) -> Plan:
    """Returns only in a copy, with its plan."""
    sys.stdout.flush()
    sys.stderr.flush()
    generator = random.getstate()
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path + "-")
    listener.listen(128)
    os.rename(path + "-", path)
    wake, woken = socket.socketpair()
    wake.setblocking(False)
    handler = signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake.fileno())
    running: dict[int, socket.socket] = {}
    ended: dict[socket.socket, int] = {}
    parent = os.getppid()
    while os.getppid() == parent:
        ready, _, _ = select.select([listener, woken, *ended], [], [], 1)
        # Until deflake hangs up it may signal the copy's group, so the id must not pass to a stranger.
        for client in [client for client in ended if client in ready]:
            with suppress(OSError):
                if client.recv(4096):
                    continue
            os.waitpid(ended.pop(client), 0)
            client.close()
        if woken in ready:
            woken.recv(4096)
            ended.update({running.pop(copy): copy for copy in list(running) if _report_end(copy, running[copy])})
        if listener in ready:
            client, _ = listener.accept()
            copy = os.fork()
            if copy == 0:
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, handler or signal.SIG_DFL)
                for unneeded in (listener, wake, woken, *running.values(), *ended):
                    unneeded.close()
                random.setstate(generator)
                return _become_trial(client)
            running[copy] = client
    os._exit(0)


def _report_end(copy: int, client: socket.socket) -> bool:
    end = os.waitid(os.P_PID, copy, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    if end is not None:
        with suppress(OSError):
            client.sendall(b"=" + struct.pack("i", end.si_status << (8 if end.si_code == os.CLD_EXITED else 0)))
    return end is not None


def _become_trial(client: socket.socket) -> Plan:
    with client, client.makefile("rb") as lines:
        request = json.loads(lines.readline())
        # First, since Python keeps the temp folder that it first uses.
        for name, value in request["variables"].items():
            if name in TEMP_VARIABLES or name.startswith("DEFLAKE_"):
                os.environ[name] = os.fsdecode(bytes(value))
        os.setsid()
        _redirect(request["outputs"])
        client.sendall(b"+" + struct.pack("i", os.getpid()))
        if not client.recv(1):
            os._exit(1)
    probe.tell("attach")
    os.environ.pop("DEFLAKE_PROBE_ID", None)
    return Plan.take()


def _redirect(outputs: list[str]) -> None:
    # Copies would otherwise share one offset in each of pytest's capture files.
    replacements: dict[tuple[int, int], int] = {}
    for number, status in _open_files().items():
        identity = _identity(status)
        if identity not in replacements and identity in _OUTPUTS:
            replacements[identity] = os.open(outputs[_OUTPUTS[identity] - 1], os.O_WRONLY)
        elif identity not in replacements and stat.S_ISREG(status.st_mode) and status.st_nlink == 0:
            with tempfile.TemporaryFile() as capture:
                replacements[identity] = os.dup(capture.fileno())
        if identity in replacements:
            os.dup2(replacements[identity], number, inheritable=os.get_inheritable(number))
    for spare in replacements.values():
        os.close(spare)


def leave(exit_code: Callable[[], int]) -> NoReturn:
    """Ends a copy as Python would, but without the slow dismantling of its modules."""
    code = 1
    try:
        try:
            code = int(exit_code())
        except BaseException:
            traceback.print_exc()
        getattr(threading, "_shutdown", lambda: None)()
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(code)
