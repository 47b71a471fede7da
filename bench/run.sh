#!/bin/sh
# Measures gymbridge against its peers; `bench/run.sh --help` lists the workloads.
# The first run installs the peers in $GYMBRIDGE_BENCH_ENV, by default .venv-bench.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
peers=${GYMBRIDGE_BENCH_ENV:-$root/.venv-bench}
requirements=$root/bench/requirements.txt

if [ ! -x "$peers/bin/python" ]; then
	if command -v micromamba >/dev/null; then
		# PyPI's PyTorch for Linux brings gigabytes of CUDA.
		micromamba create -q -y -p "$peers" -c conda-forge python=3.12 pip pytorch-cpu >&2
	else
		python3 -m venv "$peers"
	fi
fi
if ! cmp -s "$requirements" "$peers/requirements.txt"; then
	"$peers/bin/python" -m pip install -q -r "$requirements" >&2
	cp "$requirements" "$peers/requirements.txt"
fi

peers=$(cd "$peers" && pwd)
cd "$root"
go build -o bin/gymbridge ./cmd/gymbridge
exec "$peers/bin/python" -m bench "$@"
