"""Runs the gymbridge command, and turns its outcome into a report or an error."""

from __future__ import annotations

import collections
import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable
from typing import IO, Any, cast

import numpy as np

from .._binary import find_binary
from .._worker.protocol import BridgeError
from .display import Display
from .results import Event, answering, decode

Callback = Callable[[Event], object]

_WRONG_CALL, _INTERRUPTED = 2, 130  # the command's exit statuses
_ERROR = "gymbridge: "  # how its last words begin

# The command runs apart from our terminal, so that it gets each Ctrl-C once, from us.
if sys.platform == "win32":
    _APART, _INTERRUPT = subprocess.CREATE_NEW_PROCESS_GROUP, signal.CTRL_BREAK_EVENT
else:
    _APART, _INTERRUPT = 0, signal.SIGINT


def run(args: list[str], progress: bool, callback: Callback | None = None) -> dict[str, Any]:
    """Return the report of a command that has --json, --events or, for a callback, --await.

    A sweep has a report even if some of its runs failed. "error" then says why.
    """
    with contextlib.closing(Display(progress)) as display:
        command = _Command(args, display, callback)
        try:
            command.follow()
        except BaseException as error:
            command.save_and_end(error)
            raise
    if failure := command.failure():
        if not command.report or command.process.returncode == _INTERRUPTED:
            raise failure
        command.report["error"] = str(failure)
    return command.report


class _Command:
    """A running command. Its output is handled in the caller's thread, and so is the callback."""

    def __init__(self, args: list[str], display: Display, callback: Callback | None) -> None:
        self.report: dict[str, Any] = {}
        self._display, self._callback = display, callback
        self._tail: collections.deque[str] = collections.deque(maxlen=200)
        self._lines: queue.SimpleQueue[tuple[IO[bytes], bytes]] = queue.SimpleQueue()
        self._awaited = False
        self._reply: dict[str, Any] | None = None
        self._requesting = threading.Lock()
        self.process = subprocess.Popen(
            [find_binary(), *args],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
            creationflags=_APART,
        )
        self._stdin = cast("IO[bytes]", self.process.stdin)
        self._unended = {self.process.stdout, self.process.stderr}
        for stream in list(self._unended):
            threading.Thread(target=self._read, args=[stream], daemon=True).start()

    def _read(self, stream: IO[bytes]) -> None:
        with stream:
            for line in stream:
                self._lines.put((stream, line))
        self._unended.remove(stream)
        self._lines.put((stream, b""))  # to wake the caller

    def follow(self) -> None:
        """Handle the command's output until it ends."""
        self._handle_until(lambda: False)
        self._stdin.close()
        self.process.wait()

    def _handle_until(self, done: Callable[[], bool]) -> None:
        while not done() and (self._unended or not self._lines.empty()):
            try:
                stream, line = self._lines.get(timeout=0.2)  # Windows hears no Ctrl-C meanwhile
            except queue.Empty:
                continue
            if line and stream is self.process.stderr:
                self._tail.append(line.decode(errors="replace"))
                self._display.log(self._tail[-1])
            elif line.endswith(b"\n"):  # or the command died while it wrote
                self._handle(json.loads(line))

    def _handle(self, message: dict[str, Any]) -> None:
        kind = message.pop("event", "result")
        if kind == "result":
            self.report = message
        elif kind == "progress":
            self._display.progress(message)
        elif kind == "reply":
            self._reply = message
        elif kind in ("metrics", "evaluation") and self._callback is not None:
            self._awaited = True
            event = decode(Event, message)
            answering[id(event)] = self._request
            try:
                verdict = self._callback(event)
            finally:
                del answering[id(event)]
            if not isinstance(verdict, bool | np.bool_ | None):
                raise TypeError(
                    f"the callback returned a {type(verdict).__name__}, which has no effect; "
                    "return False to stop the run, and True or None to continue it; "
                    "event.set changes settings"
                )
            self._answer("continue" if verdict is None or verdict else "stop")

    def _request(self, request: dict[str, Any]) -> None:
        """Have the waiting command change settings or log a value, and raise its refusal."""
        with self._requesting:
            self._reply = None
            self._write(json.dumps(request))
            self._handle_until(lambda: self._reply is not None)
            reply = cast("dict[str, Any] | None", self._reply)
        if reply is None:
            self.process.wait()
            raise self.failure() or BridgeError("lost", "gymbridge ended without a reply")
        if reply["error"] is not None:
            raise ValueError(reply["error"])

    def _answer(self, word: str) -> None:
        self._awaited = False
        self._write(word)

    def _write(self, line: str) -> None:
        with contextlib.suppress(OSError):  # it has ended, and its status will say why
            os.write(self._stdin.fileno(), f"{line}\n".encode())

    def save_and_end(self, cause: BaseException) -> None:
        """Have the command save its work, unless a second interrupt says not to wait."""
        self._callback = None
        try:
            if self._awaited and isinstance(cause, Exception):
                self._answer("stop")
                with warnings.catch_warnings():  # one that raised would cut the save short
                    warnings.simplefilter("default", RuntimeWarning)
                    self.follow()
                if not self._display.shown and (failure := self.failure()):
                    print(f"{_ERROR}{failure}", file=sys.stderr)
            else:
                self._display.shown = True  # it says where the run is saved
                self.process.send_signal(_INTERRUPT)
                self.follow()
        finally:
            self.process.kill()
            self.process.wait()
            self._stdin.close()

    def failure(self) -> BridgeError | None:
        status, log = self.process.returncode, list(self._tail)
        if status == 0:
            return None
        starts = [i for i, line in enumerate(log) if line.startswith(_ERROR)]
        if status < 0 or not starts:
            how = f"signal: {signal.strsignal(-status)}" if status < 0 else f"exit status {status}"
            last = "".join(log[-10:])
            return BridgeError("lost", f"gymbridge died ({how}); the last of its output:\n{last}")
        message = "".join(log[starts[-1] :]).removeprefix(_ERROR)
        return BridgeError("setup" if status == _WRONG_CALL else "stopped", message)
