"""Turns a fresh interpreter into a worker.

The worker's modules load from text under a private package name, so it does not matter what
`gymbridge` is installed or lies in the working directory. This file must parse on old Pythons,
to tell their users what is wrong.
"""

import os
import sys

PACKAGE = "_gymbridge"
# Each comes after those that it imports.
MODULES = (
    *("protocol", "wire", "request", "spaces", "values", "masks", "arguments", "finder"),
    *("wrappers", "layers", "seeding", "builder", "atari", "pools", "batch", "loader", "probe"),
    *("attributes", "infos", "goals", "host", "serve"),
)
THREAD_SETTINGS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)


def take_channel() -> "tuple[int, int]":
    """Move the protocol to descriptors of its own: envs print to stderr and read nothing."""
    requests, replies = os.dup(0), os.dup(1)
    null = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null, 0)
    os.close(null)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return requests, replies


def what_is_missing() -> str:
    """Say why this interpreter cannot host envs, or return the empty string."""
    python = sys.executable
    if sys.hexversion < 0x030A0000:
        return f"{python} is Python {sys.version.split()[0]}; gymbridge needs 3.10 or newer"
    quoted = f'"{python}"' if " " in python else python
    fix = f'run: {quoted} -m pip install "gymnasium>=1.0" msgpack'
    try:
        import gymnasium
        import msgpack  # noqa: F401
    except ImportError as error:
        return f"{python} cannot host envs ({error}); {fix}"
    if gymnasium.__version__.startswith("0."):
        return f"{python} has Gymnasium {gymnasium.__version__}, which is too old; {fix}"
    return ""


def main(sources: "dict[str, str]") -> None:
    """Serve envs on standard input and output."""
    requests, replies = take_channel()
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]  # a user's random.py must not stand in for the real one
    del sys.argv[1:]
    if not any(name in os.environ for name in THREAD_SETTINGS):
        os.environ.update(dict.fromkeys(THREAD_SETTINGS, "1"))

    import faulthandler
    import gc
    import signal
    import types

    # The learner decides when to stop. Unlike SIG_IGN, a handler is not passed on to children.
    signal.signal(signal.SIGINT, lambda *_: None)
    faulthandler.enable(all_threads=False)
    gc.disable()  # Imports make many objects and little garbage, so collecting only slows them.
    missing = " ".join(what_is_missing().splitlines())
    if missing:
        os.write(replies, f"gymbridge: unable: {missing}\n".encode(errors="replace"))
        return

    sys.modules[PACKAGE] = types.ModuleType(PACKAGE)
    sys.modules[PACKAGE].__path__ = []
    for name in MODULES:
        module = sys.modules[f"{PACKAGE}.{name}"] = types.ModuleType(f"{PACKAGE}.{name}")
        module.__package__ = PACKAGE
        setattr(sys.modules[PACKAGE], name, module)
        exec(compile(sources[name], f"<gymbridge>/{name}.py", "exec"), vars(module))
    gc.freeze()
    gc.enable()
    os.write(replies, b"gymbridge: ready\n")
    sys.modules[f"{PACKAGE}.serve"].serve(requests, replies)


def _read(name: str) -> str:
    with open(os.path.join(os.path.dirname(__file__), f"{name}.py"), encoding="utf-8") as file:
        return file.read()


if __name__ == "__main__":
    main({name: _read(name) for name in MODULES})
