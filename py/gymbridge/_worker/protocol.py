"""The constants and the error of docs/protocol.md. Needs only the standard library."""

from __future__ import annotations

from typing import Any

PROTOCOL = 2
MAX_MESSAGE = 256 << 20
MAX_OPEN = 1 << 20
MAX_NESTING = 32


class BridgeError(RuntimeError):
    """A failure of an env, a worker or the link to it.

    `kind` is "setup" for a wrong call, else "env", "contract", "protocol", "stopped" or "lost".
    `env` is the index of the env at fault, if there is one.
    """

    def __init__(
        self,
        kind: str,
        message: str,
        env: int | None = None,
        during: str = "",
        traceback: str = "",
    ) -> None:
        super().__init__(kind, message, env, during, traceback)
        self.kind, self.message, self.env = kind, message, env
        self.during, self.traceback = during, traceback
        self.drew = False  # whether a constructor failed after draws that the task seed fixed

    def __str__(self) -> str:
        where = "" if self.env is None else f"env {self.env}, {self.during}: "
        return f"{where}{self.message}\n{self.traceback}".rstrip()

    @classmethod
    def from_body(cls, body: dict[str, Any]) -> BridgeError:
        """Return the error that an error message reports."""
        details = body.get("env"), body.get("during") or "", body.get("traceback") or ""
        return cls(body["kind"], body["message"], *details)

    def body(self) -> dict[str, Any]:
        """Return the body of the error message that reports this."""
        return {
            "kind": self.kind,
            "env": self.env,
            "during": self.during,
            "message": self.message,
            "traceback": self.traceback,
            **({"drew": True} if self.drew else {}),
        }


def refuse(message: str) -> BridgeError:
    """Return the error for a call that the caller can put right."""
    return BridgeError("setup", message)


def check_version(theirs: object) -> None:
    """Refuse a peer that speaks another version of the protocol."""
    if theirs != PROTOCOL:
        raise BridgeError(
            "setup",
            f"the two sides speak protocols {theirs} and {PROTOCOL}; "
            "install the same gymbridge release on both",
        )
