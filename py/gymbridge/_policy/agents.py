"""Finds the policy of an agent in the file of a game."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from .file import Tensors
from .primitives import require


class Roster:
    """Which of a file's policies each agent has. An ordinary file has one policy and no agents."""

    def __init__(self, manifest: dict[str, Any]) -> None:
        self._names = [m.get("name", "") for m in (manifest, *manifest.get("others", ()))]
        self.agents: dict[str, str] = {a["agent"]: a["policy"] for a in manifest.get("agents", ())}
        used = list(self.agents.values()) or self._names[:1]
        fits = sorted(set(used)) == sorted(self._names) and all(type(a) is str for a in self.agents)
        require(fits, "its agents and its policies do not fit each other")

    def find(self, agent: object) -> int:
        """Return the number of an agent's policy. Exact names count before patterns."""
        if not self.agents or (agent is None and len(self._names) == 1):
            return 0
        names = ", ".join(self.agents)
        if agent is None:
            raise ValueError(
                f"the agents have different policies, so pass agent= with one of: {names}"
            )
        name = str(agent)
        for key in [name] if name in self.agents else self.agents:
            pattern = "".join({"*": ".*", "?": "."}.get(c) or re.escape(c) for c in key)
            if re.fullmatch(pattern, name, re.DOTALL):
                return self._names.index(self.agents[key])
        raise ValueError(f"there is no policy for the agent {name!r}; the agents are: {names}")


def others(manifest: dict[str, Any], tensors: Tensors) -> Iterator[tuple[dict[str, Any], Tensors]]:
    """Yield the manifest and the tensors of each policy of a file after the first."""
    for i, other in enumerate(manifest.get("others", ())):
        prefix = f"others.{i}."
        own = {name[len(prefix) :]: t for name, t in tensors.items() if name.startswith(prefix)}
        yield other, Tensors(own)
