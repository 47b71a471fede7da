"""A worker in a child process, spoken to over its standard input and output."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from typing import IO, cast

from .._worker.protocol import BridgeError
from .._worker.wire import Pipe

_READY = b"gymbridge: ready\n"
_UNABLE = b"gymbridge: unable: "
_START_SECONDS = 120
_STOP_SECONDS = 3
# Ends a process group once its own input closes, which happens only if we die.
_GUARD = f'read -r _; kill -TERM "-$1"; sleep {_STOP_SECONDS}; kill -KILL "-$1"'


class Child:
    """A link to a child process. Nothing that it starts outlives it."""

    def __init__(self, command: Sequence[str], *, guarded: bool = False) -> None:
        """Start `command`. If `guarded`, it ends even when it is stuck and we are killed."""
        self._name = f"the worker {command[0]}"
        self._tail = b""
        self._guard: subprocess.Popen[bytes] | None = None
        environ = {"PYTHONHASHSEED": "0", **os.environ}
        environ.pop("GYMBRIDGE_TOKEN", None)
        pipe = subprocess.PIPE
        try:
            # In a session of its own, it does not get the terminal's Ctrl-C.
            self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=pipe, env=environ, start_new_session=True
            )
        except OSError as error:
            raise BridgeError("setup", f"cannot run {command[0]}: {error.strerror}") from None
        self._input, self._output, printed = cast(
            "list[IO[bytes]]", [self._process.stdin, self._process.stdout, self._process.stderr]
        )
        self.pipe = Pipe(self._output, self._input.fileno())
        if guarded and sys.platform != "win32":
            with contextlib.suppress(OSError):  # there may be no shell
                self._guard = subprocess.Popen(
                    ["/bin/sh", "-c", _GUARD, "gymbridge-guard", str(self._process.pid)],
                    stdin=pipe,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    pass_fds=[printed.fileno()],  # so that a closing env can still print
                    start_new_session=True,
                )
        self._drainer = threading.Thread(target=self._drain, args=[printed], daemon=True)
        self._reaper = threading.Thread(target=self._reap, daemon=True)
        self._drainer.start()
        self._reaper.start()
        patience = threading.Timer(_START_SECONDS, self._process.kill)
        patience.start()
        try:
            self._await_greeting()
        except BaseException:
            self.close()
            raise
        finally:
            patience.cancel()
            patience.join()

    def _await_greeting(self) -> None:
        while line := self._output.readline(1 << 16):
            if _UNABLE in line:
                raise BridgeError("setup", line.partition(_UNABLE)[2].decode(errors="replace"))
            self._show(line.removesuffix(_READY))
            if line.endswith(_READY):
                return
        ending = self._ending()
        raise BridgeError("setup", f"{self._name} did not start to serve on stdio {ending}")

    def _show(self, text: bytes) -> None:
        self._tail = (self._tail + text)[-2000:]
        with contextlib.suppress(OSError, ValueError):
            print(text.decode(errors="replace"), end="", file=sys.stderr, flush=True)

    def _drain(self, printed: IO[bytes]) -> None:
        with printed:
            while text := os.read(printed.fileno(), 1 << 16):
                self._show(text)

    def _reap(self) -> None:
        self._process.wait()
        if sys.platform != "win32":
            with contextlib.suppress(OSError):  # its own children may hold the pipes open
                os.killpg(self._process.pid, signal.SIGKILL)
        if self._guard:
            self._guard.kill()
            self._guard.communicate()

    def wait(self, seconds: float = _STOP_SECONDS) -> None:
        """Let the child leave by itself for so long, then kill it."""
        self._reaper.join(seconds)
        self._process.kill()
        self._reaper.join()
        self._drainer.join(1)

    def _ending(self) -> str:
        self.wait()
        code = self._process.returncode
        status = f"signal: {signal.strsignal(-code)}" if code < 0 else f"exit status {code}"
        last = self._tail.decode(errors="replace").strip()
        return f"({status})" + (f"; the last of its output:\n{last}" if last else "")

    def finish(self, seconds: float) -> None:
        """Wait for a child that has work left after its last reply, and report its failure."""
        self.wait(seconds)
        if self._process.returncode != 0:
            raise BridgeError("lost", f"{self._name} failed {self._ending()}")

    def send(self, message: bytes) -> None:
        try:  # noqa: SIM105 (contextlib.suppress would add a twentieth to a small env's step)
            self.pipe.send(message)
        except OSError:
            pass  # if the child has left, receive finds out why

    def receive(self) -> bytes:
        try:
            return self.pipe.receive()
        except (EOFError, OSError, ValueError):
            raise BridgeError("lost", f"{self._name} died {self._ending()}") from None

    def stop(self) -> None:
        """Interrupt the child if it is still there, and see it out. Any thread may call this."""
        if sys.platform != "win32":
            self._process.terminate()
        self.wait()

    def close(self) -> None:
        """Stop the child, and free all that it held."""
        self._input.close()
        self.stop()
        self._output.close()
