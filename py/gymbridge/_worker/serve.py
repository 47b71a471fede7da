"""The worker's loop: it answers one client's requests."""

from __future__ import annotations

import contextlib
import os
import signal
from types import FrameType

from .failures import Stopped
from .host import Host
from .wire import Encoder, Pipe, decode, malformed


def _answer(host: Host, pipe: Pipe) -> None:
    """Answer requests until one asks to close."""
    encode, receive, send = Encoder().encode, pipe.receive, pipe.send
    kind, body = decode(receive())
    if kind != "open":
        raise malformed(f"{kind!r:.20} before open")
    send(encode("open", host.open(body)))
    if body.get("poll"):
        pipe.enable_polling()
    # All step requests begin alike, which spares the hot path the decoder.
    size = host.action_bytes
    prefix = encode("step", bytes(size))[: -size or None]
    start = len(prefix)
    while True:
        message = receive()
        if len(message) == start + size and message.startswith(prefix):
            kind, body = "step", message[start:]
        else:
            kind, body = decode(message)
        if kind == "step":
            send(encode(kind, host.step(body)))
        elif kind == "reset":
            send(encode(kind, host.reset(body)))
        elif kind == "render":
            send(encode(kind, host.render()))
        elif kind == "training_step":
            host.set_training_step(body)
            send(encode(kind, None))
        elif kind == "omit_state":
            host.omit_state()
            send(encode(kind, None))
        elif kind == "attributes":
            send(encode(kind, host.attributes()))
        elif kind == "compute_reward":
            send(encode(kind, host.compute_reward(body)))
        elif kind == "probe":
            send(encode(kind, host.probe()))
        elif kind == "trace":
            send(encode(kind, host.trace(body)))
        elif kind == "close":
            return
        else:
            raise malformed(f"its type {kind!r:.20} is not a request here")


def serve(requests: int, replies: int) -> None:
    """Serve one client. However that ends, the envs are closed."""
    host, pipe = Host(), Pipe(os.fdopen(requests, "rb"), replies)
    stoppable, pid = True, os.getpid()

    def stop(number: int, frame: FrameType | None) -> None:
        nonlocal stoppable
        if os.getpid() != pid:  # a child that an env forked
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        elif stoppable:
            stoppable = False
            stopped = Stopped(frame)
            if stopped.during_import():  # an exception can crash a native module as it loads
                give_up(stopped)
                os._exit(0)
            raise stopped

    def reply(kind: str, body: object) -> None:
        with contextlib.suppress(OSError):
            pipe.send(Encoder().encode(kind, body))

    def give_up(error: BaseException) -> None:
        reply("error", host.explain(error).body())
        host.close()

    try:
        try:
            signal.signal(signal.SIGTERM, stop)
            _answer(host, pipe)
        finally:
            stoppable = False
    except BaseException as error:  # also an env's sys.exit; a client that left hears nothing
        give_up(error)
    else:
        if failure := host.close():
            reply("error", failure.body())
        else:
            reply("close", None)
