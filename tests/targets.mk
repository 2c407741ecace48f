# Tests, linters and benchmarks.
.PHONY: test unit regress integration test-long fuzz fuzzers coverage lint format bench

SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZERS := $(patsubst tests/fuzz/%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
UNIT_SOURCES := $(wildcard tests/*/test_*.c) tests/harness/check.c tests/harness/samples.c
FUZZ_SECONDS ?= 900
C_SOURCES = $(shell find libchangefile plugin tools examples tests bench -name '*.[ch]')
PYTHON_SOURCES := bench examples tests
SHELL_SOURCES = .ci/run packaging/make-debs $(wildcard scripts/*)
WITH_INSTALL = PG_CONFIG='$(PG_CONFIG)' scripts/with-install

$(B)/tests/%.o: tests/%.c $(GENERATED).h
	@mkdir -p $(@D)
	$(COMPILE) $(LIBRARY_CPPFLAGS) -Itests -c -o $@ $<

$(B)/unit-tests: $(patsubst %.c,$(B)/%.o,$(UNIT_SOURCES)) $(LIBRARY_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBRARY_LIBS)

$(B)/object-probe: $(B)/tests/plugin/object_probe.o $(LIBRARY_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBRARY_LIBS)

$(addprefix $(B)/,$(FUZZERS)): $(B)/%: $(B)/tests/fuzz/%.o $(B)/tests/fuzz/consume.o $(LIBRARY_OBJECTS)
	$(CC) $(CFLAGS) -fsanitize=fuzzer -o $@ $^ $(LIBRARY_LIBS)

test: ## install what is missing, then run all tests and linters
	scripts/test

unit: ## unit and property tests under ASan and UBSan; SEED=N varies them
	$(MAKE) BUILD=$(B)/sanitized CFLAGS='$(SANITIZE)' $(B)/sanitized/unit-tests
	$(B)/sanitized/unit-tests

regress: ## the pg_regress and isolation suites, on the server of PG_CONFIG
	$(WITH_INSTALL) $(PYTHON) -m pytest -q tests/plugin/test_regress.py

integration: ## all tests that use real servers, on the server of PG_CONFIG
	$(WITH_INSTALL) $(PYTHON) -m pytest -q -n 2 tests $(PYTEST_FLAGS)

test-long: ## the long forms of the random, fault and limit tests
	$(WITH_INSTALL) $(PYTHON) -m pytest -q -n 2 --long $(patsubst %,tests/end_to_end/test_%.py,random faults limits)

fuzzers:
	$(MAKE) BUILD=$(B)/fuzz CC=clang CFLAGS='$(SANITIZE) -fsanitize=fuzzer-no-link' $(addprefix $(B)/fuzz/,$(FUZZERS))

fuzz: fuzzers ## run each fuzzer for FUZZ_SECONDS, 900 by default
	$(PYTHON) tests/fuzz/run.py $(B)/fuzz $(FUZZ_SECONDS) $(FUZZERS)

coverage: ## line coverage of the library and the plugin
	scripts/coverage $(B)/coverage

lint: $(GENERATED).h ## formatters in check mode, linters and the type checker
	clang-format --dry-run -Werror $(C_SOURCES)
	printf '%s\n' $(filter %.c,$(C_SOURCES)) | xargs -P "$$(nproc)" -I FILE clang-tidy --quiet FILE -- -std=gnu11 \
		$(LIBRARY_CPPFLAGS) -Iplugin -Itests -isystem $(shell $(PG_CONFIG) --includedir-server) -fno-caret-diagnostics
	shellcheck $(SHELL_SOURCES)
	black --check --quiet --line-length 120 $(PYTHON_SOURCES)
	$(PYTHON) -m flake8 $(PYTHON_SOURCES)
	mypy --cache-dir $(B)/mypy tests/harness/cluster.py bench examples

format: ## rewrite the sources in the house layout
	clang-format -i $(C_SOURCES)
	black --quiet --line-length 120 $(PYTHON_SOURCES)

bench: ## time everything beside the peers; BENCH='bulk --runs 1' narrows it
	scripts/install-packages bench
	$(WITH_INSTALL) $(PYTHON) -m bench --chart docs/performance.svg $(BENCH)

-include $(wildcard $(B)/tests/*/*.d)
