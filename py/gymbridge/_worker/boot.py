"""Turns a fresh interpreter into a worker.

The worker's modules load from text under a private package name, so it does not matter what
`gymbridge` is installed or lies in the working directory. This file must parse on old Pythons,
to tell their users what is wrong.
"""

import marshal
import os
import sys

TYPE_CHECKING = False  # Nothing that a user's file could shadow is imported before `main` runs.
if TYPE_CHECKING:
    from typing import Any

PACKAGE = "_gymbridge"
# Each comes after those that it imports.
MODULES = (
    *("protocol", "wire", "request", "spaces", "values", "masks", "arguments", "finder"),
    *("steps", "stacks", "zoo", "wrappers", "layers", "seeding", "builder", "atari", "pools"),
    *("infos", "batch", "loader", "probe", "roster", "games", "attributes", "goals", "failures"),
    *("host", "opponent", "serve"),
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


def compiled(sources: "dict[str, str]") -> "dict[str, Any]":
    """Return the code of the modules, from the user's cache folder if it has that already.

    Compiling would take a quarter of a worker's start. A cache that is damaged, cannot be written
    or belongs to another user is passed over.
    """
    import contextlib
    from importlib.util import source_hash

    home = os.path.join(os.path.expanduser("~"), ".cache")
    cache = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or home
    folder = os.path.join(cache, "gymbridge")
    # The hash also covers the interpreter's version of bytecode.
    digest = source_hash(f"{sys.flags.optimize}{''.join(sources[n] for n in MODULES)}".encode())
    path = os.path.join(folder, f"worker-{digest.hex()}.bytecode")
    with contextlib.suppress(OSError), open(path, "rb") as stored:
        is_ours = os.name == "nt" or os.fstat(stored.fileno()).st_uid == os.geteuid()
        checksum, data = stored.read(8), stored.read()
        if is_ours and checksum == source_hash(data):
            return dict(marshal.loads(data))

    code = {name: compile(sources[name], f"<gymbridge>/{name}.py", "exec") for name in MODULES}
    if not sys.dont_write_bytecode and os.path.isdir(os.path.dirname(cache)):
        data = marshal.dumps(code)
        with contextlib.suppress(OSError):
            os.makedirs(folder, mode=0o700, exist_ok=True)
            # Workers that start together may write at once, which the checksum makes harmless.
            with open(path, "wb") as file:
                file.write(source_hash(data) + data)
    return code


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
    from types import ModuleType

    # The learner decides when to stop. Unlike SIG_IGN, a handler is not passed on to children.
    signal.signal(signal.SIGINT, lambda *_: None)
    faulthandler.enable(all_threads=False)
    gc.disable()  # Imports make many objects and little garbage, so collecting only slows them.
    missing = " ".join(what_is_missing().splitlines())
    if missing:
        os.write(replies, f"gymbridge: unable: {missing}\n".encode(errors="replace"))
        return

    sys.modules[PACKAGE] = ModuleType(PACKAGE)
    sys.modules[PACKAGE].__path__ = []
    for name, code in compiled(sources).items():
        module = sys.modules[f"{PACKAGE}.{name}"] = ModuleType(f"{PACKAGE}.{name}")
        module.__package__ = PACKAGE
        setattr(sys.modules[PACKAGE], name, module)
        exec(code, vars(module))
    gc.freeze()
    gc.enable()
    os.write(replies, b"gymbridge: ready\n")
    sys.modules[f"{PACKAGE}.serve"].serve(requests, replies)


def _read(name: str) -> str:
    with open(os.path.join(os.path.dirname(__file__), f"{name}.py"), encoding="utf-8") as file:
        return file.read()


if __name__ == "__main__":
    main({name: _read(name) for name in MODULES})
