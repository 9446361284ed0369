# Every target does its own set-up, in .venv and build/.
SHELL := bash
.SHELLFLAGS := -o pipefail -c
PYTHON ?= python3
VENV := $(CURDIR)/.venv
BUILD := build/dev
USER_PATH := $(PATH)
export PATH := $(VENV)/bin:$(PATH)

# Without the right to install packages, carry on and skip what needs them. CI may skip nothing.
SYSTEM_PACKAGES = scripts/system-packages $(1) || [ -z "$$CI" ]
TOOLCHAIN := g++ python3-dev python3-venv
TEST_PACKAGES := git strace libgtest-dev libgmock-dev libbenchmark-dev libfmt-dev nlohmann-json3-dev nodejs \
                 openmpi-bin libopenmpi-dev chromium iproute2 locales
CPP_FOLDERS := include src python tests benchmarks examples
CPP_FILES = $(shell find $(CPP_FOLDERS) -name '*.[ch]pp')
# What the C++ build needs of requirements-dev.txt. The rest is installed while it runs.
BUILD_REQUIREMENTS = $(shell grep -oE '^(cmake|ninja|nanobind|nlohmann-json|cmeel-|nvidia-)\S*' requirements-dev.txt)
# Most of site-packages is never imported. Python compiles what is, unless it may not keep the result.
PIP_INSTALL = .venv/bin/pip install --quiet $(if $(PYTHONDONTWRITEBYTECODE),,--no-compile)

# A layer compiles quickest as a whole, but a compiler cache works best file by file.
UNITY ?= $(if $(CMAKE_CXX_COMPILER_LAUNCHER),OFF,ON)
CONFIGURE = cmake -S . -G Ninja --log-level=WARNING -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
            -DPython_EXECUTABLE="$(VENV)/bin/python" -DSTEPWATCH_PYTHON=ON
CHECKED_BUILD = -DCMAKE_BUILD_TYPE=None -DCMAKE_UNITY_BUILD=$(UNITY) -DSTEPWATCH_TESTS=ON -DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON
MEMORY_CHECKS := -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS
TESTS := OFF
BENCHMARKS := OFF
test: TESTS := ON
bench: BENCHMARKS := ON

.PHONY: demo test test-gpu bench lint mypy tidy format install compile configure test-packages clean
.PHONY: sanitize sanitize-asan sanitize-tsan compile-asan compile-tsan
.PHONY: fuzz fuzz-logs fuzz-traces test-aarch64 build-requirements gpu-kit gpu-install wheels
# Targets run one after another, except where a recipe asks for two at once.
TOGETHER := --no-print-directory --jobs 2
ifeq ($(MAKELEVEL),0)
.NOTPARALLEL:
endif

# Run, read the verdict, and measure the fixes. A run's directory is never reused, so the last demo's goes first.
demo: install
	@rm -rf build/demo
	stepwatch run --dir build/demo -- python examples/digits.py build/digits
	stepwatch try --yes -- python examples/digits.py build/digits

test: test-packages install
	@command -v promtool >/dev/null || scripts/fetch-promtool .venv/bin || [ -z "$$CI" ]
	@# A failure in one stage doesn't hide the others.
	status=0; \
	ctest --test-dir $(BUILD) --parallel 2 --output-on-failure --no-label-summary | tail -n 40 || status=1; \
	python -m pytest -m idle_cores $$(grep -rl --include 'test_*.py' idle_cores tests/python) || status=1; \
	python -m pytest -m 'not idle_cores' --numprocesses 2 --dist worksteal || status=1; \
	exit $$status

PYTHONS := 3.10 3.11 3.12 3.13 3.14
wheels:
	@scripts/wheels $(PYTHONS)

# These use PYTHON itself. The PyTorch in .venv can't use a GPU, so that stays off the PATH.
DEVICE := cuda
GPU_RESULTS := build/gpu-results
GPU_ARCHIVE := $(GPU_RESULTS:/=).tar.gz
gpu-kit gpu-install test-gpu: PATH := $(USER_PATH)

gpu-kit:
	@scripts/gpu-kit $(if $(filter file,$(origin PYTHON)),,"$(PYTHON)")

gpu-install:
	@scripts/gpu-install "$(PYTHON)"

# ONLY chooses tests, as pytest's -k does.
test-gpu:
	@scripts/gpu-tests "$(PYTHON)" $(DEVICE) --results="$(GPU_RESULTS)" --archive="$(GPU_ARCHIVE)" \
	  $(if $(ONLY),-k "test_machine or ($(ONLY))")

sanitize: test-packages build-requirements
	@$(MAKE) $(TOGETHER) --output-sync --keep-going sanitize-asan sanitize-tsan

# Compiling takes far longer than the tests do. So it is unoptimised, calls ASan's checks rather than inlining them, and
# does without UBSan's checks of every pointer. ASan catches the use of a null or stray one.
compile-asan: SANITIZERS := $(MEMORY_CHECKS) --param=asan-instrumentation-with-call-threshold=0 \
                            -fno-sanitize=null,alignment,vptr,pointer-overflow
compile-tsan: SANITIZERS := -fsanitize=thread
compile-asan compile-tsan: compile-%:
	$(CONFIGURE) -B build/$* $(CHECKED_BUILD) -DCMAKE_CXX_FLAGS='-g1 $(SANITIZERS)'
	cmake --build build/$* --parallel 2 --target stepwatch_tests stepwatch_gpu_tests

sanitize-asan sanitize-tsan: sanitize-%: compile-%
	scripts/sanitized-tests $* build/$*

CLANG ?= clang++-19
FUZZ_SECONDS ?= 600
FUZZ = -max_total_time=$(FUZZ_SECONDS) -max_len=8192 -timeout=60 -entropic_scale_per_exec_time=1 \
       -artifact_prefix=build/fuzz/ -verbosity=0 -print_funcs=0 -print_final_stats=1
fuzz: test-packages build-requirements
	@command -v $(CLANG) >/dev/null || scripts/system-packages clang-19 libclang-rt-19-dev llvm-19
	$(CONFIGURE) -B build/fuzz $(CHECKED_BUILD) -DCMAKE_CXX_COMPILER=$(CLANG) \
	  -DCMAKE_CXX_FLAGS='-O1 -g1 -fsanitize=fuzzer-no-link -fno-sanitize-coverage=trace-cmp $(MEMORY_CHECKS)'
	cmake --build build/fuzz --parallel 2 --target log_reader trace_importer
	@mkdir -p build/fuzz/logs build/fuzz/traces
	@$(MAKE) $(TOGETHER) --output-sync --keep-going fuzz-logs fuzz-traces

# The first folder keeps the inputs that reached new code, for the next time.
fuzz-logs:
	build/fuzz/tests/fuzz/log_reader $(FUZZ) build/fuzz/logs tests/fixtures
fuzz-traces:
	for trace in tests/fuzz/traces/*; do gzip -nc $$trace > build/fuzz/traces/$${trace##*/}.gz; done
	build/fuzz/tests/fuzz/trace_importer $(FUZZ) -dict=tests/fuzz/trace_importer.dict build/fuzz/traces tests/fuzz/traces

# One test is left out: qemu aborts when a forked child starts a thread.
AARCH64 := --toolchain "$(CURDIR)/cmake/Aarch64.cmake"
CORE_TESTS := $(patsubst %,tests/cpp/%_test.cpp,log record api directory probes timers steps phases)
test-aarch64: test-packages build-requirements
	@$(call SYSTEM_PACKAGES,g++-aarch64-linux-gnu qemu-user)
	cmake -S /usr/src/googletest -B build/googletest -G Ninja --log-level=WARNING $(AARCH64) \
	  --install-prefix "$(CURDIR)/build/googletest/prefix"
	cmake --build build/googletest --target install >/dev/null
	$(CONFIGURE) -B build/aarch64 $(CHECKED_BUILD) $(AARCH64) -DSTEPWATCH_PYTHON=OFF \
	  -DGTest_ROOT="$(CURDIR)/build/googletest/prefix" -Dfmt_DIR="/usr/lib/$$(g++ -dumpmachine)/cmake/fmt"
	cmake --build build/aarch64 --parallel 2 --target stepwatch_cli stepwatch_tests
	ctest --test-dir build/aarch64/tests/cpp --parallel 2 --output-on-failure -E LetsAForkedChildStart \
	  -R "^($$(grep -ohP '^TEST(_F)?\(\K\w+' $(CORE_TESTS) | sort -u | paste -sd'|'))\." | tail -n 40

bench: test-packages install
	$(PIP_INSTALL) -r requirements-bench.txt
	python benchmarks/run.py $(BUILD)

lint: test-packages .venv/.ready
	clang-format --dry-run --Werror $(CPP_FILES)
	ruff format --check .
	ruff check .
	@$(MAKE) $(TOGETHER) mypy tidy

mypy: .venv/.ready
	mypy

# ONLY names the files or folders to check.
tidy: test-packages .venv/.ready
	@$(CONFIGURE) -B build/tidy -DSTEPWATCH_TESTS=ON -DSTEPWATCH_BENCHMARKS=ON >/dev/null
	scripts/tidy build/tidy $(or $(ONLY),$(CPP_FOLDERS))

format: .venv/.ready
	clang-format -i $(CPP_FILES)
	ruff check --fix-only --quiet .
	ruff format .

# Puts the working tree's program and package into .venv.
install: configure
	@$(MAKE) $(TOGETHER) .venv/.ready compile
	rm -rf "$(VENV)"/lib/python3*/site-packages/stepwatch
	cmake --install $(BUILD) --prefix "$(VENV)" >/dev/null

compile:
	cmake --build $(BUILD) --parallel "$${CMAKE_BUILD_PARALLEL_LEVEL:-$$(nproc)}"

build-requirements: | .venv/bin/python
	@$(MAKE) --no-print-directory --question .venv/.ready || $(PIP_INSTALL) $(BUILD_REQUIREMENTS)

configure: build-requirements
	$(CONFIGURE) -B $(BUILD) -DCMAKE_UNITY_BUILD=$(UNITY) -DSTEPWATCH_TESTS=$(TESTS) -DSTEPWATCH_BENCHMARKS=$(BENCHMARKS)

test-packages:
	@$(call SYSTEM_PACKAGES,$(TOOLCHAIN) $(TEST_PACKAGES))

.venv/bin/python:
	@$(call SYSTEM_PACKAGES,$(TOOLCHAIN))
	$(PYTHON) -m venv .venv || { rm -f $@; false; }

.venv/.ready: requirements-dev.txt requirements-bare.txt | .venv/bin/python
	$(PIP_INSTALL) -r requirements-dev.txt
	$(PIP_INSTALL) --no-deps -r requirements-bare.txt
	@# Compiles the large imports now, rather than in the first job that is timed.
	.venv/bin/python -c 'import lightning, transformers.trainer'
	touch $@

clean:
	rm -rf build .venv
