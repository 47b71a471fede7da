"""Puts the gymbridge binary in a wheel, and its Go sources in an sdist; see docs/install.md."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.tags import platform_tags

PURE_PYTHON = os.environ.get("GYMBRIDGE_PURE_PYTHON", "") not in ("", "0")

# A static binary suits both glibc and musl.
LINUX = "manylinux2014_{0}.manylinux_2_17_{0}.musllinux_1_1_{0}.musllinux_1_2_{0}"
# The platform tags for each $GYMBRIDGE_TARGET. macOS 12 is the oldest that Go 1.26 builds for.
TARGETS = {
    "linux/amd64": LINUX.format("x86_64"),
    "linux/arm64": LINUX.format("aarch64"),
    "darwin/amd64": "macosx_12_0_x86_64",
    "darwin/arm64": "macosx_12_0_arm64",
    "windows/amd64": "win_amd64",
}

HERE = Path(__file__).resolve().parent
IN_SDIST = (HERE / "PKG-INFO").exists()
MODULE = HERE / "go" if IN_SDIST else HERE.parent
COMMAND = "./cmd/gymbridge"
VERSION_VARIABLE = "github.com/gymbridge/gymbridge/internal/store.release"

WITHOUT_GO = (
    "Without Go, install a built wheel. Or, only to act with policies and to serve envs, "
    "set GYMBRIDGE_PURE_PYTHON=1 and install again."
)


class Scripts(MetadataHookInterface):
    """Declares the command, except where it has no binary and would hide one on the PATH."""

    def update(self, metadata: dict[str, Any]) -> None:
        metadata["scripts"] = {} if PURE_PYTHON else {"gymbridge": "gymbridge._binary:main"}


class Build(BuildHookInterface):  # type: ignore[type-arg]
    """Adds what Go makes to a wheel or an sdist."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = tempfile.TemporaryDirectory(prefix="gymbridge-")
        scratch = Path(self.scratch.name)
        if self.target_name == "sdist":
            copy_sources(scratch)
            build_data["force_include"][str(scratch)] = "go"
        elif PURE_PYTHON:
            return
        elif version == "editable":
            compile_binary(HERE / "gymbridge" / "_bin", host(), self.metadata.version)
        else:
            target, platform = wheel_target()
            compile_binary(scratch, target, self.metadata.version)
            build_data["force_include"][str(scratch)] = "gymbridge/_bin"
            build_data["extra_metadata"].update(linked_licences(target))
            build_data.update(tag=f"py3-none-{platform}", pure_python=False)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()


def host() -> str:
    return "/".join(go("env", "GOHOSTOS", "GOHOSTARCH").split())


def wheel_target() -> tuple[str, str]:
    """Return the GOOS/GOARCH to compile for, and the wheel's platform tag."""
    target = os.environ.get("GYMBRIDGE_TARGET")
    if not target:
        return host(), next(iter(platform_tags()))
    if target not in TARGETS:
        raise SystemExit(f"$GYMBRIDGE_TARGET is {target}; choose from {', '.join(TARGETS)}")
    return target, TARGETS[target]


def compile_binary(folder: Path, target: str, version: str) -> None:
    # An sdist may lie in someone else's repository, whose commit Go would record.
    flags = ["-buildvcs=false"] if IN_SDIST else []
    # A wheel for other machines keeps none of this one's paths. An install here keeps them,
    # since trimming would compile everything anew, apart from what Go has cached.
    if os.environ.get("GYMBRIDGE_TARGET"):
        flags.append("-trimpath")
    flags.append(f"-ldflags=-s -w -X {VERSION_VARIABLE}=v{version}")
    go("build", *flags, "-o", f"{folder}{os.sep}", COMMAND, target=target)


def copy_sources(folder: Path) -> None:
    """Copy the files of this module that the command is built from, on any system."""
    kinds = ["GoFiles", "SFiles", "HFiles", "EmbedFiles", "IgnoredGoFiles", "IgnoredOtherFiles"]
    files = {MODULE / "go.mod", MODULE / "go.sum"}
    for target in TARGETS:
        for package in linked_packages(target):
            if package.get("Module", {}).get("Main"):
                names = (name for kind in kinds for name in package.get(kind, []))
                files.update(Path(package["Dir"], n) for n in names if not n.endswith("_test.go"))
    for file in files:
        copy = folder / file.relative_to(MODULE)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def linked_licences(target: str) -> dict[str, str]:
    """Map the licence files of others' code in the binary to their names in the wheel."""
    folders = {"go": go("env", "GOROOT").strip()}
    for package in linked_packages(target):
        module = package.get("Module", {})
        if "Dir" in module and not module.get("Main"):
            folders[module["Path"]] = module["Dir"]
    return {
        str(file): f"licenses/{name}/{file.relative_to(folder).as_posix()}"
        for name, folder in folders.items()
        for file in [*Path(folder).iterdir(), *Path(folder).glob("licenses/*")]
        if file.is_file()
        and re.search("licen[cs]e|copying|notice", str(file.relative_to(folder)), re.IGNORECASE)
    }


def linked_packages(target: str) -> list[dict[str, Any]]:
    listing = go("list", "-buildvcs=false", "-deps", "-json", COMMAND, target=target)
    return list(json.loads("[" + listing.replace("}\n{", "},{") + "]"))  # one object after another


def go(*args: str, target: str = "") -> str:
    """Return what Go prints. A failure ends the build with a message, and no traceback."""
    if not (MODULE / "go.mod").exists():
        raise SystemExit(
            f"gymbridge's Go sources are not in {MODULE}; install from a whole checkout or an "
            f"sdist.\n{WITHOUT_GO}"
        )
    oldest = re.findall(r"^go (\S+)", (MODULE / "go.mod").read_text("utf-8"), re.MULTILINE)[0]
    needed = f"Building gymbridge needs Go {oldest} or newer (https://go.dev/dl)"
    program = shutil.which("go")
    if program is None:
        raise SystemExit(f"{needed}, and there is no go on the PATH.\n{WITHOUT_GO}")
    system, _, architecture = target.partition("/")
    variables = {"CGO_ENABLED": "0", "GOOS": system, "GOARCH": architecture, "GOWORK": "off"}
    done = subprocess.run(
        [program, *args],
        cwd=MODULE,
        env={**os.environ, **variables, "PWD": str(MODULE)},  # so Go spells its paths as we do
        stdout=subprocess.PIPE,
        encoding="utf-8",
    )
    if done.returncode != 0:
        raise SystemExit(f"`{program} {args[0]}` failed, as above. {needed}.\n{WITHOUT_GO}")
    return done.stdout
