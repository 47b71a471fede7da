"""The token, and the client's side of a WebSocket."""

from __future__ import annotations

import contextlib
import os
import re
import ssl
from pathlib import Path

from websockets import exceptions
from websockets.sync.client import connect

from ._protocol import MAX_MESSAGE, BridgeError
from ._wire import malformed


def read_token(file: str | None = None) -> str:
    """Return the secret in `file`, else that of the environment, else "". Errors never show it."""
    token, source = os.environ.get("GYMBRIDGE_TOKEN", ""), "$GYMBRIDGE_TOKEN"
    if file or not token:
        source = file or os.environ.get("GYMBRIDGE_TOKEN_FILE", "")
        if not source:
            return ""
        try:
            token = Path(source).read_text("utf-8-sig", errors="replace")
        except OSError as error:
            raise BridgeError("setup", f"cannot read the token: {error}") from None
    if not re.fullmatch("[ -~]+", token.strip()):
        problem = f"the token in {source} must be one line of ASCII text, and not empty"
        raise BridgeError("setup", problem)
    return token.strip()


class Remote:
    """A link to a server."""

    def __init__(self, url: str) -> None:
        if re.search("[@?#]", url):
            raise BridgeError(
                "setup",
                "a URL cannot carry a password or a query; put the token in $GYMBRIDGE_TOKEN",
            )
        self._url, self._stack = url, contextlib.ExitStack()
        token, authorities = read_token(), os.environ.get("GYMBRIDGE_CA_FILE") or None
        try:
            secure = url.startswith("wss:")
            context = ssl.create_default_context(cafile=authorities) if secure else None
        except OSError as error:
            raise BridgeError("setup", f"$GYMBRIDGE_CA_FILE: {error}") from None
        try:
            connection = connect(
                url,
                ssl=context,
                additional_headers={"Authorization": f"Bearer {token}"} if token else {},
                proxy=None,
                compression=None,
                ping_timeout=None,
                max_size=MAX_MESSAGE,
            )
            self._socket = self._stack.enter_context(connection)
        except (OSError, ValueError, exceptions.WebSocketException) as error:
            raise self._explain(error) from None

    def _explain(self, error: Exception) -> BridgeError:
        url = self._url
        if isinstance(error, ssl.SSLCertVerificationError):
            fix = "to trust a certificate of your own, name it in $GYMBRIDGE_CA_FILE"
            return BridgeError("setup", f"{url}: {error.verify_message}; {fix}")
        if isinstance(error, exceptions.InvalidURI | ValueError):
            fix = "write ws://HOST:PORT or wss://HOST:PORT"
            return BridgeError("setup", f"{url!r} is not a remote URL; {fix}")
        if not isinstance(error, exceptions.InvalidStatus):
            return BridgeError("lost", f"cannot reach {url}: {error}")
        if error.response.status_code == 401:
            fix = "put it in $GYMBRIDGE_TOKEN, or in a file named by $GYMBRIDGE_TOKEN_FILE"
            return BridgeError("setup", f"{url} wants its token; {fix}")
        reason = bytes(error.response.body or b"")[:200].decode(errors="replace").strip()
        return BridgeError("lost", f"{url} refused the connection: {reason}")

    def send(self, message: bytes) -> None:
        with contextlib.suppress(exceptions.ConnectionClosed):  # receive finds out why
            self._socket.send(message)

    def receive(self) -> bytes:
        try:
            message = self._socket.recv()
        except exceptions.ConnectionClosed as error:
            raise BridgeError("lost", f"{self._url} dropped the link: {error}") from None
        if isinstance(message, str):
            raise malformed("it is text, not binary")
        return message

    def wait(self) -> None:
        """Let the server hang up first, by when it has room for another client."""
        with contextlib.suppress(exceptions.ConnectionClosed, TimeoutError):
            self._socket.recv(3)

    def close(self) -> None:
        self._stack.close()
