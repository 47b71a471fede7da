"""Makes the user's modules, traces each once, and draws their initial weights."""

from __future__ import annotations

import base64
import inspect
import json
import os
import random
import sysconfig
import traceback
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from .._torch import Unsupported, convert
from .._worker import arguments, finder
from .._worker.protocol import BridgeError, refuse
from .inputs import Row, space_of


class Traced:
    """The module of one call, which is Go's traced.Call."""

    def __init__(self, call: dict[str, Any]) -> None:
        self._call, self._factory = call, _find(call["factory"])
        module, row = self._make(0), Row()
        if "space" in call:
            observation = row.observation(call["space"], iter(call["depths"]))
            self._takes, self._net = [], convert(module, row.width, observation, flags=row.flags)
        else:
            step: dict[str, Any] = row.step(module, *call["sizes"])
            self._takes, self._net = list(step), convert(module, row.width, **step)
        self._width = row.width

    def answer(self, seed: int, inputs: str | None) -> dict[str, Any]:
        """Return the weights of a new instance, or those of the traced one and its outputs."""
        net = self._net
        reply = {"network": net.description, "takes": self._takes, "notes": net.notes}
        if inputs is None:
            tensors = net.values(self._make(seed)) if seed else net.tensors
            return reply | {"weights": _pack(tensors.values())}
        rows = np.frombuffer(bytearray(base64.b64decode(inputs)), "<f4").reshape(-1, self._width)
        weights = _pack(net.tensors.values())
        return reply | {"weights": weights, "outputs": _pack([net.reference(rows)])}

    def _make(self, seed: int) -> torch.nn.Module:
        call, names = self._call, ["features_dim", "action_dim"]
        given = list(call.get("sizes", ()))
        if "space" in call:
            given.insert(0, space := space_of(call["space"]))
            names = ["observation_space", "outputs"][: len(given)]
            space.seed(seed)
        args = arguments.fitted(call.get("args", {}), arguments.parameters_of(self._factory), {})
        _check_signature(self._factory, names, args)
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.manual_seed(seed)
        module = self._factory(*given, **args)
        if not isinstance(module, torch.nn.Module):
            raise refuse(f"it returned a {type(module).__name__}; it must return a torch.nn.Module")
        return module


def _find(name: str) -> Any:
    where, _, what = name.rpartition(":")
    module, _ = finder.import_source(where)
    found = getattr(module, what, None)
    if isinstance(found, torch.nn.Module):
        raise refuse(f"{what} is a module already; name a function or a class that makes one")
    if not callable(found):
        names = [key for key, value in vars(module).items() if callable(value)]
        raise refuse(f"{where} has no function or class {what!r}{finder.nearest(what, names)}")
    return found


def _check_signature(factory: Any, names: list[str], args: dict[str, Any]) -> None:
    try:
        inspect.signature(factory).bind(*names, **args)
    except ValueError:  # It has no signature, so the call will tell.
        pass
    except TypeError as error:
        called = ", ".join([*names, *(f"{name}=..." for name in args)])
        hint = ""
        if names == ["observation_space"] and not args:
            hint = "; give other arguments in network_args, or set network_head=false for `outputs`"
        raise refuse(f"it cannot be called with ({called}): {error}{hint}") from None


def _pack(arrays: Iterable[Any]) -> str:
    return base64.b64encode(b"".join(np.asarray(a, "<f4").tobytes() for a in arrays)).decode()


def explain(error: BaseException) -> str:
    """Describe an error, with the last line of the user's own code that led to it."""
    if isinstance(error, BridgeError | Unsupported):
        return str(error)
    text = "".join(traceback.format_exception_only(error)).strip()
    stock = (
        "<gymbridge>",
        "<frozen",
        "<eval_with_key>",
        os.path.dirname(os.path.dirname(torch.__file__)),
        *(sysconfig.get_path(name) for name in ("stdlib", "purelib")),
    )
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if not f.filename.startswith(stock) and f.name not in _PICKLED]
    if not own or isinstance(error, SyntaxError):  # which names its own line
        return text
    return f"{text}\n{''.join(traceback.format_list(own[-1:])).rstrip()}"


# The functions of a file that holds a pickled factory.
_PICKLED = "make", "_define", "_load"


def serve(requests: int, replies: int) -> None:
    """Answer each line of JSON with another, until the input ends."""
    torch.set_num_threads(1)  # Initial weights must not depend on the number of cores.
    known: dict[str, Traced] = {}
    with open(requests, "rb") as lines, open(replies, "wb") as out:
        for request in map(json.loads, lines):
            key = json.dumps(request["call"])
            try:
                if key not in known:
                    known[key] = Traced(request["call"])
                reply = known[key].answer(request["seed"], request.get("inputs"))
            except (Exception, SystemExit) as error:
                reply = {"error": explain(error)}
            out.write(json.dumps(reply).encode() + b"\n")
            out.flush()
