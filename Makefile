# Each target sets up what it needs under this folder, given Go and Python 3.10+.
PYTHON ?= python3
GOLANGCI_LINT_VERSION := v2.15.0

VENV := $(CURDIR)/.venv
FULL := $(CURDIR)/.venv-full
ENVS := $(CURDIR)/.venv-envs
SUITE := $(CURDIR)/.venv-suite
OLDEST := $(CURDIR)/.venv-oldest
PIP_INSTALL := -m pip install --quiet --disable-pip-version-check
# `make lint` runs vet.
GO_TEST := go test -vet=off

export PYTHON
export GYMBRIDGE_BIN := $(CURDIR)/bin/gymbridge
export GYMBRIDGE_TEST_PYTHON := $(VENV)/bin/python
export GYMBRIDGE_TEST_FULL_PYTHON := $(FULL)/bin/python
export GYMBRIDGE_TEST_ENVS_PYTHON := $(ENVS)/bin/python

.PHONY: build build-gpu test test-go test-python test-gpu test-full full-go full-python oldest-python other-kernels soak race lint lint-go lint-python compat cross wheels bench results suite clean

build:
	CGO_ENABLED=0 go build -o bin/gymbridge ./cmd/gymbridge

# With --device gpu. It links the C library; see docs/gpu.md.
build-gpu:
	CGO_ENABLED=0 go build -tags gpu -o bin/gymbridge-gpu ./cmd/gymbridge

# Go, Python and both together, against real Gymnasium and MuJoCo. The two halves run side by side.
# They start Python hundreds of times, so its bytecode is written first, even where that is switched off.
test: build .venv/ready
	"$(VENV)/bin/python" -m compileall -q py/gymbridge
	PYTHONDONTWRITEBYTECODE= "$(VENV)/bin/python" py/gymbridge/_worker/boot.py </dev/null >/dev/null
	$(MAKE) --no-print-directory --old-file=build --jobs=2 --output-sync=target --keep-going test-go test-python

# Without cgo, the tests reuse the packages that `build` has compiled. Many tests wait for
# other processes, so more packages run at a time than two cores would get by default.
test-go: .venv/ready
	CGO_ENABLED=0 $(GO_TEST) -p 4 ./...

test-python: build .venv/ready
	cd py && CGO_ENABLED=0 "$(VENV)/bin/python" -m pytest -q -rs
	"$(VENV)/bin/python" -m pytest -q bench

# The tests with heavy extras. They also need ffmpeg, OSMesa, qemu-user and iproute2.
test-full: full-go full-python oldest-python other-kernels

full-go: build .venv/ready .venv-full/ready .venv-envs/ready
	CGO_ENABLED=0 $(GO_TEST) -tags full -run '^TestFull' -timeout 30m $(sort $(addprefix ./,$(dir $(shell git grep -l --untracked '^//go:build.*full'))))

full-python: build .venv-full/ready
	cd py && "$(FULL)/bin/python" -m pytest -q -rs tests/full

oldest-python: build .venv-oldest/ready
	cd py && "$(OLDEST)/bin/python" -m pytest -q -rs

other-kernels: .venv/ready
	CGO_ENABLED=0 GOARCH=arm64 GYMBRIDGE_KERNEL=neon $(GO_TEST) -exec qemu-aarch64 ./internal/compute/kernel ./internal/compute/parallel
	CGO_ENABLED=0 GYMBRIDGE_KERNEL=generic $(GO_TEST) -short ./agent/... ./algos/...

# On Mesa's lavapipe, which imitates a GPU. `GYMBRIDGE_GPU= make test-gpu` takes a real one.
test-gpu: export GYMBRIDGE_GPU ?= llvmpipe
test-gpu:
	CGO_ENABLED=0 GYMBRIDGE_TEST_DEVICE=gpu $(GO_TEST) -count=1 -tags gpu -run 'GPU|MatchesPyTorch' \
		./internal/compute/gpu ./agent/ad ./algos/... ./cmd/gymbridge

# Long runs that look for leaks, false warnings and wrong policies. They do not fit in CI's time.
soak: .venv/ready .venv-envs/ready
	$(GO_TEST) -tags soak -run '^TestSoak' -timeout 60m ./algos ./bridge
	$(GO_TEST) -v -tags soak -run '^TestSoak' -timeout 30m ./internal/testing/disguise

# The detector is slow, so it gets the tests in which goroutines share memory.
race: export GORACE := atexit_sleep_ms=0
race: .venv/ready
	$(GO_TEST) -race -short ./agent/ad ./bridge ./internal/compute/parallel ./internal/format/datafile ./online ./examples/balancer
	$(GO_TEST) -race -short -run 'Goroutines|Threads|Group|DoesNotWait|CtrlC|Signal[^l]|LeaveTheOthers|AveragesItsSeeds|InProcess|FiguresAndVerdicts|ABadRun' \
		./agent ./algos ./cli ./experiment ./study
	$(GO_TEST) -race -run 'TestWithoutPython/^(events|track)$$|TestWithPython/^track$$' ./cli

lint: lint-go lint-python

lint-go: .tools/golangci-lint
	CGO_ENABLED=0 .tools/golangci-lint run
	go generate ./internal/compute/kernel && git diff --exit-code -- 'internal/compute/kernel/*.s' 'internal/compute/kernel/dispatch_*.go'

lint-python: .venv/ready
	"$(VENV)/bin/ruff" check .
	"$(VENV)/bin/ruff" format --check .
	"$(VENV)/bin/mypy" --config-file py/pyproject.toml --strict py/gymbridge py/hatch_build.py
	"$(VENV)/bin/mypy" --strict --ignore-missing-imports examples/python bench scripts

# All that a release stored still opens, and what its docs showed is still there.
compat: .venv/ready
	CGO_ENABLED=0 $(GO_TEST) ./internal/compat ./internal/testing/docs

# The targets that have no wheel: the command on 32-bit Linux, and a program that acts in WebAssembly.
# Not optimising them saves time.
CROSS_BUILD = CGO_ENABLED=0 go build -gcflags='all=-N -l -dwarf=false' -o /dev/null
cross:
	GOOS=linux GOARCH=arm $(CROSS_BUILD) ./cmd/gymbridge
	GOOS=linux GOARCH=386 $(CROSS_BUILD) ./cmd/gymbridge
	GOOS=js GOARCH=wasm $(CROSS_BUILD) ./internal/compat/testdata/act
	GOOS=wasip1 GOARCH=wasm $(CROSS_BUILD) ./internal/compat/testdata/act

# The sdist and a wheel for each system, in dist/. They hold no path of this machine, and suit any CPU.
wheels: .venv/ready
	rm -rf dist
	cd py && "$(VENV)/bin/hatchling" build -d ../dist -t sdist
	cd py && for target in linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64; do \
		GYMBRIDGE_TARGET=$$target GYMBRIDGE_PURE_PYTHON=0 GOAMD64=v1 GOARM64=v8.0 \
			"$(VENV)/bin/hatchling" build -d ../dist -t wheel || exit; \
	done

# Speed against the Python libraries, or with ARGS='--against COMMIT' against that; see docs/performance.md.
bench: $(if $(findstring --against,$(ARGS)),.venv/ready)
	bench/run.sh $(ARGS)

# The returns in docs/results.md.
results: build .venv/ready .venv-envs/ready .venv-full/ready
	GYMBRIDGE_PYTHON="$(VENV)/bin/python" ENVS_PYTHON="$(ENVS)/bin/python" FULL_PYTHON="$(FULL)/bin/python" \
		scripts/results.sh runs/results $(ARGS)

# Default settings against Stable-Baselines3's, as in ARGS=tuning; see CONTRIBUTING.md.
suite: build .venv-suite/ready
	"$(SUITE)/bin/python" -m bench.suite $(ARGS)

clean:
	rm -rf bin dist .tools .venv .venv-full .venv-envs .venv-oldest .venv-bench .venv-suite

.venv/ready: scripts/requirements.txt
.venv-envs/ready: scripts/requirements-envs.txt
.venv/ready .venv-envs/ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(PIP_INSTALL) -r $<
	touch $@

.venv-oldest/ready: Makefile
	$(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/python $(PIP_INSTALL) 'gymnasium[classic-control]==1.0.0' hypothesis msgpack onnxruntime pytest safetensors tqdm websockets
	touch $@

.venv-full/ready: scripts/requirements-full.txt
.venv-suite/ready: bench/suite/requirements.txt
.venv-full/ready .venv-suite/ready:
	scripts/torch-env.sh "$(CURDIR)/$(@D)" -r $<
	touch $@

.tools/golangci-lint: Makefile
	CGO_ENABLED=0 GOBIN="$(CURDIR)/.tools" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
	touch $@
