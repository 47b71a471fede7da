"""The command line: python -m gymbridge serve."""

from __future__ import annotations

import argparse
import ast
import math
import signal
import sys
from collections.abc import Sequence
from typing import Any

from ._worker.protocol import BridgeError

_WORDS = {"true": True, "false": False, "null": None, "inf": math.inf}


def _value(node: ast.expr) -> Any:
    """Read a literal, in Python's or JSON's spelling, as a config holds it. A bare word is text."""
    if isinstance(node, ast.Name):
        return _WORDS.get(node.id.lower(), node.id)
    if ast.unparse(node) == "-inf":
        return -math.inf
    if ast.unparse(node) == "{index}":
        return "{index}"
    if isinstance(node, ast.List | ast.Tuple):
        items = [_value(item) for item in node.elts]
        return {"$tuple": items} if isinstance(node, ast.Tuple) else items
    if isinstance(node, ast.Dict):
        pairs = [(k and _value(k), _value(v)) for k, v in zip(node.keys, node.values, strict=True)]
        is_text = all(isinstance(key, str) for key, _ in pairs)
        return dict(pairs) if is_text else {"$dict": [list(pair) for pair in pairs]}
    value = ast.literal_eval(node)
    if not isinstance(value, int | float | str | None):
        raise ValueError(value)
    return value


def _env_arg(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not key or not equals:
        raise argparse.ArgumentTypeError(f"write KEY=VALUE, not {text!r}")
    try:
        node = ast.parse(value, mode="eval").body
        # Python would drop a comment, and take a,b for a tuple.
        whole = ast.get_source_segment(value, node) == value
        if whole and (value.startswith("(") or not isinstance(node, ast.Tuple)):
            return key, _value(node)
    except (SyntaxError, ValueError, TypeError):
        pass
    return key, value


def _wrapper(text: str) -> dict[str, Any]:
    name, given, written = text.partition(": ")
    args = _env_arg(f"args={written}")[1] if given else {}
    if not isinstance(args, dict):
        raise argparse.ArgumentTypeError(f"write NAME or 'NAME: {{KEY: VALUE}}', not {text!r}")
    return {"name": name.strip(), "args": args}


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"give a positive whole number, not {text!r}")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m gymbridge")
    commands = parser.add_subparsers(required=True, dest="command")
    add = commands.add_parser("serve", help="serve Python envs over WebSocket").add_argument
    add("envs", nargs="+", metavar="ENV", help="a Gymnasium id, module:Id or file.py:Class")
    add(
        "--listen",
        default="127.0.0.1:8765",
        metavar="HOST:PORT",
        help="any address but loopback needs a token (default: %(default)s)",
    )
    for flag, meaning in {
        "--env-arg": "a keyword argument of the envs",
        "--eval-env-arg": "one for the envs that clients evaluate on",
        "--reset-option": "an option that every reset gets",
    }.items():
        add(flag, type=_env_arg, action="append", default=[], metavar="KEY=VALUE", help=meaning)
    add(
        "--wrapper",
        type=_wrapper,
        action="append",
        default=[],
        metavar="NAME",
        help="module:Name or file.py:Name, or 'NAME: {KEY: VALUE}'",
    )
    add("--token-file", metavar="FILE", help="default: $GYMBRIDGE_TOKEN or $GYMBRIDGE_TOKEN_FILE")
    add("--cert", metavar="FILE", help="certificate in PEM, for wss")
    add("--key", metavar="FILE", help="its private key")
    add("--max-connections", type=_positive, default=16, metavar="N", help="default: 16")
    add("--max-envs", type=_positive, default=256, metavar="N", help="per connection; default: 256")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    options = _parser().parse_args(argv)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))

    def ready(url: str) -> None:
        print(f"serving {', '.join(options.envs)} at {url}", file=sys.stderr, flush=True)

    try:
        from ._client.remote import read_token
        from ._offer import Offer
        from ._server import Server

        offer = Offer(
            options.envs,
            dict(options.env_arg),
            dict(options.eval_env_arg),
            options.wrapper,
            dict(options.reset_option),
            options.max_envs,
        )
        server = Server(offer, read_token(options.token_file), options.max_connections)
        ending = server.run(options.listen, options.cert, options.key, ready)
    except ModuleNotFoundError as error:
        fix = f"{sys.executable} -m pip install gymnasium msgpack websockets"
        print(f"gymbridge: serving needs {error.name}; run: {fix}", file=sys.stderr)
        return 2
    except BridgeError as error:
        print(f"gymbridge: {error}", file=sys.stderr)
        return 2 if error.kind == "setup" else 1
    except KeyboardInterrupt:
        return 130
    return 130 if ending == signal.SIGINT else 0


if __name__ == "__main__":
    sys.exit(main())
