#!/bin/sh
# Measures gymbridge against its peers; `bench/run.sh --help` lists the workloads.
# The first run installs the peers in $GYMBRIDGE_BENCH_ENV, by default .venv-bench.
# With --against COMMIT it measures against that commit, in the .venv that `make bench` sets up.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)

case " $* " in *" --against"*)
	cd "$root"
	exec .venv/bin/python -m bench.against "$@"
esac

peers=${GYMBRIDGE_BENCH_ENV:-$root/.venv-bench}
requirements=$root/bench/requirements.txt

if ! cmp -s "$requirements" "$peers/requirements.txt"; then
	"$root/scripts/torch-env.sh" "$peers" -r "$requirements" >&2
	# d3rlpy pins an older Gymnasium and needs Gym, so it lies apart, where only its own process looks.
	"$peers/bin/python" -m pip install --quiet --upgrade --no-deps --target "$peers/d3rlpy" d3rlpy==2.8.1 gym gym-notices >&2
	cp "$requirements" "$peers/requirements.txt"
fi

peers=$(cd "$peers" && pwd)
cd "$root"
go build -o bin/gymbridge ./cmd/gymbridge
exec "$peers/bin/python" -m bench "$@"
