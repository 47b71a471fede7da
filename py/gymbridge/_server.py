"""Serves Python envs over WebSocket, with a worker process for each connection."""

from __future__ import annotations

import contextlib
import hashlib
import hmac
import ipaddress
import logging
import socket
import ssl
import sys
import threading
from collections.abc import Callable, Sequence
from http import HTTPStatus
from pathlib import Path
from typing import Any

from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response
from websockets.sync.server import ServerConnection
from websockets.sync.server import serve as serve_websockets

from ._child import Child
from ._protocol import MAX_MESSAGE, MAX_OPEN, PROTOCOL, BridgeError
from ._session import Session
from ._wire import Encoder, decode, malformed, too_large
from ._worker import check_open

_OPEN_SECONDS = 10
# How the messages begin after which a worker leaves.
_LAST = tuple(Encoder().encode(kind, None)[:-1] for kind in ("close", "error"))

# The library logs a traceback for each bad handshake and, when debugging, the token.
_SILENT = logging.Logger("gymbridge.websockets", logging.CRITICAL)


def _start_worker() -> Child:
    return Child([sys.executable, "-u", str(Path(__file__).with_name("_boot.py"))], guarded=True)


class Server:
    """Lets clients open the given envs, with the given arguments and no others."""

    def __init__(
        self,
        names: Sequence[str],
        args: dict[str, Any],
        token: str,
        max_connections: int,
        max_envs: int,
    ) -> None:
        self._names, self._args, self._token = names, args, token
        self._max_connections, self._max_envs = max_connections, max_envs
        self._ids: dict[str, str] = {}
        self._lock = threading.Lock()
        self._clients: set[ServerConnection] = set()
        self._stopping = False

    def run(
        self, listen: str, cert: str | None, key: str | None, ready: Callable[[str], None]
    ) -> None:
        """Serve until an exception, such as KeyboardInterrupt, reaches this thread."""
        family, address = _resolve(listen)
        if not self._token and not ipaddress.ip_address(address[0]).is_loopback:
            raise BridgeError(
                "setup",
                f"other machines can reach {listen}, so it needs a token: "
                "set $GYMBRIDGE_TOKEN or give --token-file",
            )
        secure = _tls(cert, key) if cert or key else None
        for name in self._names:  # find a wrong id or argument now, not at the first client
            session = Session(_start_worker(), name, self._args, 1, render=False)
            session.close()
            self._ids[name] = self._ids[session.id] = session.id
        try:
            listener = socket.create_server(address, family=family)
        except OSError as error:
            problem = f"cannot listen on {listen}: {error.strerror}"
            raise BridgeError("lost", f"{problem}; choose another address with --listen") from None
        host, port = listener.getsockname()[:2]
        host = f"[{host}]" if ":" in host else host
        # Pings keep proxies awake and let TCP find a client that vanished. None needs an answer,
        # since a learner may compute, or be suspended, for any time.
        with serve_websockets(
            self._attend,
            sock=listener,
            ssl=secure,
            process_request=self._screen,
            compression=None,
            ping_timeout=None,
            close_timeout=1,
            max_size=MAX_MESSAGE,
            max_queue=1,
            server_header=None,
            logger=_SILENT,
        ) as server:
            try:
                ready(f"{'wss' if secure else 'ws'}://{host}:{port}")
                server.serve_forever()
            finally:
                with self._lock:
                    self._stopping, clients = True, list(self._clients)
                for client in clients:
                    threading.Thread(target=client.close, args=[1001, "server stopped"]).start()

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

    def _attend(self, client: ServerConnection) -> None:
        with contextlib.suppress(ConnectionClosed, TimeoutError):
            try:
                with self._lock:  # several clients may have passed the screen at once
                    if self._stopping or len(self._clients) >= self._max_connections:
                        raise BridgeError("lost", self._full())
                    self._clients.add(client)
                request = self._vet(_receive(client, _OPEN_SECONDS))
                self._relay(client, request)
            except BridgeError as error:
                client.send(Encoder().encode("error", error.body()))
            finally:
                self._leave(client)

    def _leave(self, client: ServerConnection) -> None:
        with self._lock:
            self._clients.discard(client)

    def _vet(self, message: bytes) -> bytes:
        """Return the open request for a worker. The client chooses no text in it."""
        if len(message) > MAX_OPEN:
            raise too_large(MAX_OPEN)
        kind, body = decode(message)
        if kind != "open":
            raise malformed(f"{kind!r:.20} before open")
        name, args, count = check_open(body)
        if not name and len(self._names) == 1:
            name = self._names[0]
        if name not in self._ids:
            served = ", ".join(self._names)
            raise BridgeError("setup", f"{name!r:.100} is not served here; there are: {served}")
        if count > self._max_envs:
            raise BridgeError(
                "setup",
                f"{count} envs were asked for, "
                f"but a connection may have 1 to {self._max_envs} (--max-envs)",
            )
        for key, value in args.items():
            if key not in self._args or value != self._args[key]:
                raise BridgeError(
                    "setup",
                    f"env arguments are fixed when a server starts, and its {key!r:.100} differs; "
                    "give it to the server with --env-arg",
                )
        request = {"protocol": PROTOCOL, "env": self._ids[name], "args": self._args, "envs": count}
        return Encoder().encode("open", {**request, "render": body.get("render") is True})

    def _relay(self, client: ServerConnection, request: bytes) -> None:
        """Pass requests on. Listening all the while, it notices a client that leaves mid-step."""
        worker, idle = _start_worker(), threading.Event()
        replies = threading.Thread(target=self._pass_replies, args=[worker, client, idle])
        replies.start()
        try:
            while True:
                worker.send(request)
                request = _receive(client, None)
                if not idle.is_set():
                    client.close(1002, "a request came before the reply to the last")
                    return
                idle.clear()
        finally:
            worker.close()
            replies.join()

    def _pass_replies(self, worker: Child, client: ServerConnection, idle: threading.Event) -> None:
        with contextlib.suppress(ConnectionClosed):
            reply = b""
            while not reply.startswith(_LAST):
                try:
                    reply = worker.receive()
                except BridgeError as error:
                    reply = Encoder().encode("error", error.body())
                idle.set()
                client.send(reply)
            worker.wait(10)
            self._leave(client)
            client.close()


def _receive(client: ServerConnection, timeout: float | None) -> bytes:
    message = client.recv(timeout)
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
