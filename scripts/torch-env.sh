#!/bin/sh
# Usage: torch-env.sh DIR PACKAGE...
# Makes a Python environment with PyTorch and the packages. Where micromamba is
# installed, conda-forge's CPU build spares gigabytes of CUDA libraries.
set -eu
dir=$1
shift
if [ ! -x "$dir/bin/python" ]; then
	if command -v micromamba >/dev/null; then
		micromamba create --quiet --yes --prefix "$dir" --channel conda-forge python=3.12 pytorch-cpu pip
	else
		"${PYTHON:-python3}" -m venv "$dir"
	fi
fi
"$dir/bin/python" -m pip install --quiet --root-user-action=ignore torch "$@"
