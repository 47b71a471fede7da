"""Carries the jobs of `gymbridge sweep --ray` to a Ray cluster, and their files back.

The command runs this file from its own copy and speaks to it in lines of JSON. The other side is
study/internal/runner. Ray sends the code below by value, so the nodes need no gymbridge installed.
"""

from __future__ import annotations

import contextlib
import json
import os
import platform
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

Message = dict[str, Any]

POLL_SECONDS = 0.25
# The least time between two copies of a live run, which bound what a lost node costs.
COPY_SECONDS = 30.0


class Mailbox:
    """An actor between the tasks and the driver. Unlike a generator, it works over ray://."""

    def __init__(self) -> None:
        self._messages: list[Message] = []
        self._stopping = False

    def post(self, message: Message) -> bool:
        """Keep a task's message, and tell it whether to stop."""
        self._messages.append(message)
        return self._stopping

    def take(self, stopping: bool) -> list[Message]:
        """Return the messages so far."""
        messages, self._messages, self._stopping = self._messages, [], stopping
        return messages


def _lines(stream: IO[bytes]) -> queue.SimpleQueue[Message | None]:
    """Read lines of JSON in the background. None marks their end."""
    messages: queue.SimpleQueue[Message | None] = queue.SimpleQueue()

    def read() -> None:
        with contextlib.suppress(ValueError):  # the stream was closed
            for line in stream:
                # A user's main may print too, and a killed writer may tear its last line.
                with contextlib.suppress(ValueError):
                    if line.startswith(b"{"):
                        messages.put(json.loads(line))
        messages.put(None)

    threading.Thread(target=read, daemon=True).start()
    return messages


def _drain(messages: queue.SimpleQueue[Message | None]) -> Iterator[Message | None]:
    """Wait a moment for a message, and yield all that there are."""
    with contextlib.suppress(queue.Empty):
        yield messages.get(timeout=POLL_SECONDS)
        while True:
            yield messages.get_nowait()


def _write(folder: Path, files: dict[str, bytes]) -> None:
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def _read(run: Path, checkpoint: str) -> dict[str, bytes]:
    """Read the checkpoint first: a run resumes if its other files are newer, but not older."""
    files = {}
    for path in sorted(run.glob("[!.]*"), key=lambda path: path.name != checkpoint):
        with contextlib.suppress(FileNotFoundError):
            files[path.name] = path.read_bytes()
    return files


def _task(job: Message, binary: bytes, files: dict[str, bytes], mailbox: Any) -> None:
    def post(**message: Any) -> bool:
        # Not ray.get: while that waits, Ray lends the task's CPUs to another.
        return bool(mailbox.post.remote({"id": job["id"], **message}).future().result())

    if post():
        return
    with tempfile.TemporaryDirectory(prefix="gymbridge-") as name:
        scratch = Path(name)
        _write(scratch, {"gymbridge": binary, "log": b"", **files})
        (scratch / "gymbridge").chmod(0o700)
        (scratch / "code").mkdir(exist_ok=True)
        with _start(job, scratch) as child, (scratch / "log").open("rb") as log:
            _attend(child, job, scratch / "run", log, post)


def _start(job: Message, scratch: Path) -> subprocess.Popen[bytes]:
    variables = {"GYMBRIDGE_PYTHON": sys.executable, **os.environ, "GOMAXPROCS": str(job["cores"])}
    with (scratch / "log").open("ab") as log:
        try:
            return subprocess.Popen(
                [scratch / "gymbridge", *job["args"]],
                cwd=scratch / "code",
                env=variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        except OSError as error:
            raise RuntimeError(
                f"{platform.node()} cannot run this gymbridge ({error}); sweep from a machine "
                f"like it ({platform.system()} on {platform.machine()}), and let it run "
                "programs in its temporary folder"
            ) from None


def _attend(
    child: subprocess.Popen[bytes],
    job: Message,
    run: Path,
    log: IO[bytes],
    post: Callable[..., bool],
) -> None:
    """Pass on what the job says and saves, until it ends."""
    assert child.stdin and child.stdout

    def tell(line: str, stdin: int = child.stdin.fileno()) -> None:
        with contextlib.suppress(BrokenPipeError):  # its exit status says more
            os.write(stdin, f"{line}\n".encode())

    def saved_at() -> float:
        checkpoint = run / job["checkpoint"]
        return float(checkpoint.stat().st_mtime) if checkpoint.exists() else 0.0

    copied, copied_at = saved_at(), time.monotonic()
    tell(json.dumps(job["order"]))
    events, running, stopping = _lines(child.stdout), True, False
    while running:
        news: Message = {}
        for event in _drain(events):
            running = event is not None
            news.update(event or {})
        if not running and child.wait() != 0:
            news.setdefault("error", f"its process died (status {child.returncode})")
        if not running or (time.monotonic() - copied_at > COPY_SECONDS and saved_at() != copied):
            copied, copied_at = saved_at(), time.monotonic()
            news["files"] = _read(run, job["checkpoint"])
        if post(log=log.read().decode(errors="replace"), **news) and not stopping:
            stopping = True
            tell("stop")


class _Driver:
    """Submits the command's jobs, and tells it what becomes of them."""

    def __init__(self, ray: Any, binary: str, reply: Callable[..., None]) -> None:
        self._ray, self._reply = ray, reply
        self._binary = ray.put(Path(binary).read_bytes())
        self._mailbox = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)(
            Mailbox
        ).remote()
        # A retry would start from stale files. The next sweep starts from the latest.
        self._task = ray.remote(max_retries=0)(_task)
        self._jobs: dict[int, Message] = {}
        self._stopping = False

    def submit(self, job: Message) -> None:
        if job.get("stop"):
            self._stopping = True
            return
        try:
            files = {name: Path(path).read_bytes() for name, path in job["files"].items()}
        except OSError as error:
            self._reply(id=job["id"], error=str(error), ended=True)
            return
        task = self._task.options(num_cpus=job["cores"], memory=self._memory(job), name=job["name"])
        ref = task.remote(job, self._binary, files, self._mailbox)
        self._jobs[job["id"]] = {**job, "ref": ref, "began": False}

    def _memory(self, job: Message) -> int:
        """Return the bytes to declare. A task that no node has room for would wait for ever."""
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        sizes = [node.get("memory", 0) for node in nodes if node.get("CPU", 0) >= job["cores"]]
        wanted: int = job["memory"]
        if not sizes or wanted <= max(sizes):  # without a node, the cluster has yet to scale up
            return wanted
        print(
            f"warning: {job['name']} may need {wanted / 1e9:.1f} GB, but the largest node offers "
            f"{max(sizes) / 1e9:.1f} GB; it asks for that much",
            file=sys.stderr,
        )
        return int(max(sizes))

    def relay(self) -> None:
        # A task has posted all before it ends, so ask in this order.
        refs = [job["ref"] for job in self._jobs.values()]
        ended = self._ray.wait(refs, num_returns=len(refs), timeout=0.01)[0] if refs else []
        for message in self._ray.get(self._mailbox.take.remote(self._stopping)):
            if job := self._jobs.get(message["id"]):
                job["began"] = True
                self._deliver(job, message)
        for number, job in list(self._jobs.items()):
            # One that has not begun never will, now that the mailbox says stop.
            if job["ref"] in ended or (self._stopping and not job["began"]):
                error = self._failure(job["ref"]) if job["ref"] in ended else "stopped"
                self._reply(id=number, error=error, ended=True)
                del self._jobs[number]

    def _deliver(self, job: Message, message: Message) -> None:
        if files := message.pop("files", None):
            try:
                message["arrived"] = tempfile.mkdtemp(dir=job["inbox"])
                _write(Path(message["arrived"]), files)
            except OSError as error:
                message.update(arrived="", error=f"bringing the run back: {error}")
        self._reply(**message)

    def _failure(self, ref: Any) -> str:
        try:
            self._ray.get(ref)
        except Exception as error:
            return f"its Ray task failed: {getattr(error, 'cause', None) or error}"
        return ""


def main(requests: int, replies: int) -> None:
    """Serve the command on two descriptors, until it closes the first."""

    def reply(**message: Any) -> None:
        with open(replies, "w", encoding="ascii", closefd=False) as stream:
            print(json.dumps(message), file=stream)

    signal.signal(signal.SIGINT, lambda *_: None)  # the command decides when to stop
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    lines = _lines(open(requests, "rb"))  # noqa: SIM115
    if (start := lines.get()) is None:
        return
    try:
        import ray

        if "://" in start["address"]:
            import grpc  # type: ignore[import-not-found,import-untyped,unused-ignore] # noqa: F401
    except ImportError as error:
        python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
        fix = f'run: {python} -m pip install "ray[client]"'
        reply(error=f"--ray needs a package that cannot be imported ({error}); {fix}")
        return
    try:
        ray.init(address=start["address"], log_to_driver=False, logging_level="error")
    except Exception as error:
        reply(error=f"cannot join the Ray cluster at {start['address']}: {error}")
        return
    driver = _Driver(ray, start["binary"], reply)
    reply(cores=int(ray.cluster_resources().get("CPU", 0)))
    with contextlib.suppress(BrokenPipeError):  # the command has died
        while True:
            for job in _drain(lines):
                if job is None:
                    return
                driver.submit(job)
            driver.relay()
