"""Serves Python envs over WebSocket, with a worker process for each connection."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import hmac
import ipaddress
import secrets
import signal
import socket
import ssl
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any

# The threaded server would read and write one TLS socket from two threads, which is unsafe.
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

from . import _redact
from ._client.child import Child
from ._client.remote import SILENT
from ._client.session import Session
from ._offer import Offer
from ._worker import boot
from ._worker.protocol import MAX_MESSAGE, MAX_OPEN, BridgeError
from ._worker.request import Open
from ._worker.wire import Encoder, decode, malformed, too_large

_OPEN_SECONDS = 10
_CLOSE_SECONDS = 10
_SEED_BYTES = 9
# How the messages begin after which a worker leaves.
_LAST = tuple(Encoder().encode(kind, None)[:-1] for kind in ("close", "error"))
# How the messages begin that may hold the server's arguments.
_TELLING = tuple(Encoder().encode(kind, None)[:-1] for kind in ("open", "error", "attributes"))
_DIGEST_KEY = secrets.token_bytes()  # so that a client cannot guess a value by its digest


def _start_worker() -> Child:
    return Child([sys.executable, "-u", boot.__file__], guarded=True)


class Server:
    """Lets clients open what is on offer, and nothing else."""

    def __init__(self, offer: Offer, token: str, max_connections: int) -> None:
        self._offer, self._token, self._max_connections = offer, token, max_connections
        self._clients: set[ServerConnection] = set()
        self._max_request = MAX_OPEN

    def run(
        self, listen: str, cert: str | None, key: str | None, ready: Callable[[str], None]
    ) -> int:
        """Serve until SIGINT or SIGTERM, and return which it was."""
        family, address = _resolve(listen)
        if not self._token and not ipaddress.ip_address(address[0]).is_loopback:
            raise BridgeError(
                "setup",
                f"other machines can reach {listen}, so it needs a token: "
                "set $GYMBRIDGE_TOKEN or give --token-file",
            )
        secure = _tls(cert, key) if cert or key else None
        for request in self._offer.trials():  # find a wrong id or argument now, not at a client
            session = Session(_start_worker(), request)
            session.close()
            self._offer.resolve(request["env"], session.id)
            # A client gets no more room than its requests can need.
            count = max(self._offer.max_envs, session.count)
            largest = MAX_OPEN + count * max(session.action_size, _SEED_BYTES)
            self._max_request = min(max(self._max_request, largest), MAX_MESSAGE)
        try:
            listener = socket.create_server(address, family=family)
        except OSError as error:
            problem = f"cannot listen on {listen}: {error.strerror}"
            raise BridgeError("lost", f"{problem}; choose another address with --listen") from None
        host, port = listener.getsockname()[:2]
        host = f"[{host}]" if ":" in host else host
        url = f"{'wss' if secure else 'ws'}://{host}:{port}"
        return asyncio.run(self._serve(listener, secure, lambda: ready(url)))

    async def _serve(
        self, listener: socket.socket, secure: ssl.SSLContext | None, ready: Callable[[], None]
    ) -> int:
        signals: asyncio.Queue[int] = asyncio.Queue()
        for number in (signal.SIGINT, signal.SIGTERM):
            with contextlib.suppress(NotImplementedError):  # Windows raises KeyboardInterrupt
                asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
        # Pings keep proxies awake and let TCP find a client that vanished. None needs an answer,
        # since a learner may compute, or be suspended, for any time.
        async with serve(
            self._attend,
            sock=listener,
            ssl=secure,
            process_request=self._screen,
            compression=None,
            ping_timeout=None,
            close_timeout=1,
            max_size=self._max_request,
            max_queue=1,
            server_header=None,
            logger=SILENT,
        ):
            ready()
            received = await signals.get()
        # A closing loop shuts its wake-up pipe first, and one more signal would print a traceback.
        signal.set_wakeup_fd(-1)
        return received

    def _screen(self, client: ServerConnection, request: Request) -> Response | None:
        if "Origin" in request.headers:
            return client.respond(HTTPStatus.FORBIDDEN, "web pages may not connect\n")
        # Digests have one length, so the comparison's time tells nothing at all.
        got, wanted = (
            hashlib.sha256(text.encode(errors="replace")).digest()
            for text in (
                ",".join(request.headers.get_all("Authorization")),
                f"Bearer {self._token}",
            )
        )
        if self._token and not hmac.compare_digest(got, wanted):
            return client.respond(HTTPStatus.UNAUTHORIZED, "the token is missing or wrong\n")
        if len(self._clients) >= self._max_connections:
            return client.respond(HTTPStatus.SERVICE_UNAVAILABLE, self._full() + "\n")
        return None

    def _full(self) -> str:
        return f"all {self._max_connections} connections are in use (--max-connections)"

    async def _attend(self, client: ServerConnection) -> None:
        with contextlib.suppress(ConnectionClosed, asyncio.TimeoutError):
            try:
                # Several clients may have passed the screen at once.
                if len(self._clients) >= self._max_connections:
                    raise BridgeError("lost", self._full())
                self._clients.add(client)
                request = await asyncio.wait_for(_receive(client), _OPEN_SECONDS)
                with self._offer.grant(_parse_open(request)) as granted:
                    await _relay(client, granted, self._offer)
            except BridgeError as error:
                await client.send(Encoder().encode("error", error.body()))
            finally:
                self._clients.discard(client)


def _parse_open(message: bytes) -> Open:
    if len(message) > MAX_OPEN:
        raise too_large(MAX_OPEN)
    kind, body = decode(message)
    if kind != "open":
        raise malformed(f"{kind!r:.20} before open")
    return Open.parse(body)


async def _relay(client: ServerConnection, granted: dict[str, Any], offer: Offer) -> None:
    """Pass messages between a client and a new worker, until either leaves."""
    request = Encoder().encode("open", granted)
    call = asyncio.get_running_loop().run_in_executor
    gone: asyncio.Future[Any] = asyncio.ensure_future(client.wait_closed())
    with ThreadPoolExecutor(2) as threads:  # one may be stuck with the worker
        worker = await call(threads, _start_worker)
        try:
            while True:
                reply = call(threads, _exchange, worker, request)
                await asyncio.wait([reply, gone], return_when=asyncio.FIRST_COMPLETED)
                if not reply.done():
                    await call(threads, worker.stop)
                await client.send(_for_client(await reply, offer))
                if reply.result().startswith(_LAST):
                    await call(threads, worker.wait, _CLOSE_SECONDS)
                    return
                request = await _receive(client)
        finally:
            await call(threads, worker.close)


def _for_client(reply: bytes, offer: Offer) -> bytes:
    """Return a worker's reply without the values that must stay on this server."""
    if not reply.startswith(_TELLING):
        return reply
    kind, body = decode(reply)
    if kind == "attributes":
        return Encoder().encode(kind, {_keyed_path(p, offer): _keyed(d) for p, d in body.items()})
    public = _redact.env(body) if kind == "open" else dict(body)
    for key in public.keys() & {"message", "traceback", "goals_lack"}:
        public[key] = offer.redact(public[key] or "")
    if "warnings" in public:
        public["warnings"] = [offer.redact(warning) for warning in public["warnings"]]
    if public.get("message") != body.get("message"):
        print(f"a client got this error, redacted: {body['message']}", file=sys.stderr, flush=True)
    return Encoder().encode(kind, public)


def _keyed(text: str) -> str:
    return hmac.new(_DIGEST_KEY, text.encode(), "sha256").hexdigest()[:16]


def _keyed_path(path: str, offer: Offer) -> str:
    """Hide the path of an attribute, which may quote a dict's keys, but for an argument's name."""
    name = path.rpartition(".")[2].strip("_").lower()
    return f"{_keyed(path)}.{name if name in map(str.lower, offer.eval_args) else ''}"


def _exchange(worker: Child, request: bytes) -> bytes:
    worker.send(request)
    return worker.receive()


async def _receive(client: ServerConnection) -> bytes:
    message = await client.recv()
    if isinstance(message, str):
        raise malformed("it is text, not binary")
    return message


def _resolve(listen: str) -> tuple[socket.AddressFamily, Any]:
    host, colon, port = listen.rpartition(":")
    try:
        if not (colon and 0 <= int(port) <= 65535):
            raise ValueError("there is no such port")
        found = socket.getaddrinfo(host.strip("[]") or "0.0.0.0", port, type=socket.SOCK_STREAM)
    except (OSError, ValueError):
        raise BridgeError("setup", f"cannot listen on {listen!r}; write HOST:PORT") from None
    family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    return family, address


def _tls(cert: str | None, key: str | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(cert or "", key or "", password="")
    except OSError as error:
        raise BridgeError("setup", f"wss needs --cert and --key, both in PEM: {error}") from None
    return context
