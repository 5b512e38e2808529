# Each target sets up what it needs, in a virtual environment beside this file.
PYTHON ?= python3
FREE_THREADED_PYTHON ?= python3.14t
VENV ?= .venv
BIN = $(VENV)/bin
NATIVE = pyproject.toml CMakeLists.txt src/_core.pyx $(wildcard src/kernels/*/*)
THREADED_TESTS = tests/loops/test_iterator.py tests/loops/test_routes.py tests/stages/test_chains.py \
  tests/stages/transform tests/stages/batching/test_padded_batch.py tests/images/test_draws.py \
  tests/faults/test_pool.py::test_loops_on_many_threads_get_their_own_rows
FUZZ_TARGETS = framing example states rows
FUZZ_SECONDS = 600
COMMA = ,

.PHONY: sanitize sanitize-threads fuzz soak demo test test-oldest test-ecosystem lint bench bench-peers \
  test-free-threaded docs fixtures clean

demo: $(VENV)/built $(VENV)/has-demo
	$(BIN)/python examples/demo.py

test: $(VENV)/built $(VENV)/has-test
	$(BIN)/python -m pytest --numprocesses=2 --dist=worksteal -m "not thorough"

test-oldest:
	$(MAKE) VENV=.venv-oldest .venv-oldest/has-oldest .venv-oldest/built
	.venv-oldest/bin/python -m pytest --numprocesses=2

test-free-threaded:
	$(MAKE) PYTHON=$(FREE_THREADED_PYTHON) VENV=.venv-free .venv-free/built .venv-free/has-free-threaded
	.venv-free/bin/python -m pytest --numprocesses=2 --dist=worksteal -m "not thorough"

# The frameworks are large, so they get an environment of their own.
test-ecosystem:
	$(MAKE) VENV=.venv-ecosystem .venv-ecosystem/built .venv-ecosystem/has-ecosystem
	OMP_NUM_THREADS=1 .venv-ecosystem/bin/python -m pytest --numprocesses=2 tests/frameworks

# Python is not built with the sanitizers, so their runtimes are preloaded. libstdc++ comes along
# so that they find its exceptions, which pyarrow and scipy throw.
instrumented = $(MAKE) VENV=.venv-$@ .venv-$@/built .venv-$@/has-$(2) BUILD_FLAGS="\
  -Cinstall.strip=false -Ccmake.define.BATCHER_CHECKED=ON -Ccmake.define.BATCHER_SANITIZE=$(1)"
runtimes = $(foreach name,$(1) stdc++,$(shell gcc -print-file-name=lib$(name).so))
export ASAN_OPTIONS = detect_leaks=0:malloc_context_size=0:allocator_may_return_null=1
export TSAN_OPTIONS = halt_on_error=1:die_after_fork=0:allocator_may_return_null=1

# Neither sanitizer's runtime is safe in the child of a process that forks while threads run.
sanitize:
	CC=gcc $(call instrumented,address$(COMMA)undefined,test)
	LD_PRELOAD="$(call runtimes,asan ubsan)" .venv-$@/bin/python -m pytest --capture=sys \
	  --numprocesses=2 -m "not memory" -k "not fork"

sanitize-threads:
	CC=gcc $(call instrumented,thread,test)
	setarch -R env LD_PRELOAD="$(call runtimes,tsan)" .venv-$@/bin/python -m pytest --capture=sys \
	  -m "not memory" -k "not fork" $(THREADED_TESTS)

fuzz:
	CC=clang $(call instrumented,address$(COMMA)fuzzer-no-link,fuzz)
	$(MAKE) $(FUZZ_TARGETS:%=fuzz-%)

fuzz-%:
	LD_PRELOAD="$$(echo $(CURDIR)/.venv-fuzz/lib/*/site-packages/asan_with_fuzzer.so)" \
	  .venv-fuzz/bin/python fuzz/$*.py build/fuzz/$* -artifact_prefix=build/fuzz/$*- \
	  -max_total_time=$(FUZZ_SECONDS) -timeout=30 -max_len=1024 -print_final_stats=1

# Ten minutes, or SOAK_SECONDS.
soak: $(VENV)/built $(VENV)/has-test
	$(BIN)/python tests/soak.py

lint: $(VENV)/built $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint src/_core.pyx src/kernels/*/*.pxi
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml batcher._core

# Every page is read anew, since a change to one page can break a link in another.
docs: $(VENV)/built $(VENV)/has-docs
	rm -rf build/site
	$(BIN)/python -m sphinx --quiet --fail-on-warning --conf-dir docs . build/site
	@echo "The site starts at build/site/docs/index.html"

fixtures: $(VENV)/built $(VENV)/has-test
	PYTHONPATH=$(CURDIR)/tests $(BIN)/python tests/loops/test_stored.py

bench: $(VENV)/built
	$(BIN)/python -m bench

bench-peers:
	$(MAKE) VENV=.venv-peers .venv-peers/built .venv-peers/has-peers
	.venv-peers/bin/python -m bench --peers

clean:
	rm -rf .venv .venv-* build dist

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"

$(VENV)/built: $(NATIVE) | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable . $(BUILD_FLAGS)
	touch $@

$(VENV)/has-%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --group $* $(PINS)
	touch $@
