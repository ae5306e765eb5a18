# `make demo` and `make test` set up all they need on Debian or Ubuntu, in .venv and build.

PYTHON ?= python3
VENV := .venv
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)
export PYTHONPATH := $(CURDIR)/python
export EDGES

SYSTEM_PACKAGES := g++ git libhwy-dev libgtest-dev python3-dev python3-venv
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
apt_install = dpkg -s $(1) >/dev/null 2>&1 || \
  { $(SUDO) apt-get update && $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $(1); }
SITE_PACKAGES = $(wildcard $(CURDIR)/$(VENV)/lib/python*/site-packages)
SOURCES = $(shell find include src python/bindings tests examples benchmarks -name '*.h' -o -name '*.cpp' -o -name '*.cuh' -o -name '*.cu')
SANITIZE_GPU := compute-sanitizer --error-exitcode 1 --kernel-name kns=serried
# Python is not built with ASan, which must load first, and must find the C++ library by then.
SANITIZE_PYTHON = PYTHONPATH=$(CURDIR)/build/asan-python/package ASAN_OPTIONS=detect_leaks=0 \
  LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)"

# How many chains a long run has on each back end, and from which seed on.
CHAINS ?= 5000
FIRST_SEED ?= $(strip $(shell od -An -N4 -tu4 /dev/urandom))
LONG_RUN = SERRIED_CHAINS=$(CHAINS) SERRIED_FIRST_SEED=$(FIRST_SEED)
PYTEST_ON_ALL_CORES := pytest --numprocesses auto --maxprocesses 16 --dist worksteal

ARM_CXX := aarch64-linux-gnu-g++
# The CPUs that qemu plays, each after the vector unit it must have. SVE's widths are in bytes.
ARM_CPUS := NEON:neoverse-n1 SVE:max,sve-default-vector-length=16 SVE:max,sve-default-vector-length=32

MANYLINUX := build/manylinux
# Highway and Python's headers are the system's, and are looked for after glibc 2.28's. The policy's
# libstdc++ is too old for C++20, so the extension has its own.
MANYLINUX_BUILD := CXX=$(CURDIR)/$(MANYLINUX)/bin/x86_64-conda-linux-gnu-g++ \
  CXXFLAGS='-idirafter /usr/include' LDFLAGS=-static-libstdc++ hwy_DIR=/usr/lib/x86_64-linux-gnu/cmake/hwy

.PHONY: demo test chains every-float benchmark figures docs lint format sanitize sanitize-python sanitize-gpu
.PHONY: test-aarch64 compile-aarch64 wheel install-check build clean

demo: build $(VENV)/demo.installed $(if $(shell command -v nvidia-smi),$(VENV)/gpu.installed)
	python examples/pagerank.py $(ARGS) $${EDGES:+"$$EDGES"}

test: build $(VENV)/test.installed
	ctest --test-dir build/dev --output-on-failure
	$(PYTEST_ON_ALL_CORES)

# Random chains of operators, on fresh seeds.
chains: build $(VENV)/test.installed
	$(LONG_RUN) $(PYTEST_ON_ALL_CORES) tests/python/operators/test_chains.py $(ARGS)

# exp, log and pow on every float32 input. It takes about a quarter of an hour.
every-float: build
	SERRIED_EVERY_FLOAT=1 build/dev/tests/cpp/serried_tests --gtest_filter='Elementary/0.*'

benchmark: build $(VENV)/test.installed
	python -m benchmarks $(ARGS)

# The README's and the manual's figures and charts, from benchmarks/results.
figures: $(VENV)/docs.installed
	python -m benchmarks.publish

docs: build $(VENV)/docs.installed
	python -m mkdocs build

lint: build $(VENV)/test.installed $(VENV)/docs.installed $(VENV)/lint.installed
	@clang-format --dry-run --Werror $(SOURCES)
	ruff format --check
	ruff check
	mypy
	@printf '%s\n' $(filter %.cpp,$(SOURCES)) | xargs -P "$$(nproc)" -n 1 clang-tidy --quiet -p build/dev
	clang-tidy --quiet tests/lint/kernels.cu -- @tests/lint/kernel_flags.txt

format: $(VENV)/lint.installed
	@clang-format -i $(SOURCES)
	ruff format
	ruff check --fix

# The C++ tests under ASan and UBSan, and then under TSan.
sanitize: $(VENV)/build.installed
	for preset in asan tsan; do \
	  cmake --preset $$preset -DCMAKE_PREFIX_PATH=$(SITE_PACKAGES) && \
	  cmake --build build/$$preset && setarch -R build/$$preset/tests/cpp/serried_tests --gtest_brief=1 || exit; \
	done

# The guard tests and a long run of chains, through an extension with ASan and UBSan. Reports go to
# the real stderr, since pytest would lose what it had captured of a process that aborts.
sanitize-python: $(VENV)/build.installed $(VENV)/test.installed
	cmake --preset asan-python -DPython_EXECUTABLE=$(CURDIR)/$(VENV)/bin/python --log-level=WARNING
	cmake --build build/asan-python --parallel "$$(nproc)"
	tar -C python --exclude='*.so' --exclude=__pycache__ -c serried | tar -C build/asan-python/package -x
	$(LONG_RUN) $(SANITIZE_PYTHON) setarch -R $(PYTEST_ON_ALL_CORES) --capture=sys -m 'not gpu' \
	  tests/python/operators/test_guards.py tests/python/operators/test_chains.py $(ARGS)

# Needs a GPU and the CUDA toolkit. Without PyTorch's cache, each tensor has bounds of its own.
# JAX makes calls to the driver that fail by design. Ours all check what they get back.
sanitize-gpu: build $(VENV)/test.installed
	PYTORCH_NO_CUDA_MEMORY_CACHING=1 $(SANITIZE_GPU) --tool memcheck --report-api-errors no \
	  pytest -m 'gpu and sanitize'
	$(SANITIZE_GPU) --tool racecheck pytest -m 'gpu and sanitize'

# The C++ tests on emulated Arm CPUs, whose results must also have the bits of this machine's.
test-aarch64: build
	$(SUDO) dpkg --add-architecture arm64
	$(call apt_install,g++-aarch64-linux-gnu qemu-user libhwy-dev:arm64 libgtest-dev:arm64)
	cmake --preset aarch64 -DCMAKE_PREFIX_PATH=$(SITE_PACKAGES) --log-level=ERROR
	cmake --build build/aarch64 --parallel "$$(nproc)" --target serried_tests serried_digests
	cmake --build build/dev --target serried_digests
	build/dev/serried_digests >build/dev/digests.txt
	export CXX=$(ARM_CXX); cd build/aarch64; for cpu in $(ARM_CPUS); do \
	  echo "$$cpu" && \
	  qemu-aarch64 -cpu $${cpu#*:} serried_digests $${cpu%:*} >digests.txt && \
	  diff ../dev/digests.txt digests.txt && \
	  qemu-aarch64 -cpu $${cpu#*:} tests/cpp/serried_tests --gtest_brief=1 || exit; \
	done

# Only the vector loops, for NEON and SVE, and without the optimiser.
compile-aarch64: $(VENV)/created
	$(call apt_install,g++-aarch64-linux-gnu)
	grep -rl foreach_target.h src | xargs -P "$$(nproc)" -n 1 \
	  $(ARM_CXX) -std=c++20 -Wall -Wextra -Werror -Wno-psabi -Iinclude -Isrc -S -o /dev/null

# An sdist, and a wheel from it that brings Highway along.
wheel: $(MANYLINUX)/created $(VENV)/wheel.installed
	rm -rf dist build/wheel
	$(MANYLINUX_BUILD) python -m build --outdir build/wheel
	auditwheel repair --plat manylinux_2_28_x86_64 --only-plat --wheel-dir dist build/wheel/*.whl
	cp build/wheel/*.tar.gz dist

install-check: build wheel $(VENV)/gpu.installed
	.ci/check-install

build: $(VENV)/build.installed
	cmake --preset dev -DPython_EXECUTABLE=$(CURDIR)/$(VENV)/bin/python --log-level=WARNING
	cmake --build build/dev --parallel "$$(nproc)"

$(VENV)/created:
	$(call apt_install,$(SYSTEM_PACKAGES))
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet 'pip>=25.1'
	touch $@

$(VENV)/%.installed: pyproject.toml $(VENV)/created
	$(VENV)/bin/python -m pip install --quiet --group $*
	touch $@

$(MANYLINUX)/created:
	$(if $(shell command -v micromamba),,$(error the wheel's compiler comes from conda-forge: install micromamba))
	micromamba create --quiet --yes --prefix $(CURDIR)/$(MANYLINUX) --override-channels --channel conda-forge \
	  gxx_impl_linux-64=12 sysroot_linux-64=2.28
	touch $@

clean:
	rm -rf build dist python/serried/*.so
