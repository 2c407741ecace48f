# Tests, linters and benchmarks.
.PHONY: test unit regress integration test-asan test-tsan test-long fuzz fuzzers coverage lint format bench

SANITIZE := -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZERS := $(patsubst tests/fuzz/%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
UNIT_SOURCES := $(wildcard tests/*/test_*.c) tests/harness/check.c tests/harness/samples.c
FUZZ_SECONDS ?= 900
C_SOURCES = $(shell find libchangefile plugin tools examples tests bench -name '*.[ch]')
PYTHON_SOURCES := bench examples python scripts tests
SHELL_SOURCES = .ci/run packaging/make-debs $(filter-out %.py %/__pycache__,$(wildcard scripts/*))
WITH_INSTALL = PG_CONFIG='$(PG_CONFIG)' scripts/with-install
WITH_SANITIZER = PG_CONFIG='$(PG_CONFIG)' scripts/with-sanitizer
PYTEST = $(PYTHON) -m pytest -q -n 3

# Tests that cap memory or preload the fault shim cannot run under a sanitizer.
ASAN_TESTS := tests/plugin/test_regress.py tests/feed/test_debezium.py \
	$(addprefix tests/feed/test_publish.py::test_,topics_keys_and_tombstones no_secret_reaches_a_message) \
	$(addprefix tests/plugin/test_worker.py::test_,start_cut_stop_resume_and_drop bad_input_leaves_nothing \
		a_cancelled_start_leaves_nothing the_workers_errors_reach_the_caller_and_the_view) \
	$(addprefix tests/capture/test_capture.py::test_,snapshot_then_changes sealing_by_signal_age_and_size from_slot \
		command_after_sealing_and_group_access reconnects_after_a_crash status) \
	$(addprefix tests/apply/test_apply.py::test_,conflicts follow_across_reconnects_until_an_end mapping_a_schema_or_table \
		a_conflict_late_in_a_large_transaction_undoes_it_all) \
	tests/apply/test_trust.py::test_code_that_is_added_under_a_follower \
	tests/stream/test_streams.py::test_stored_toast_of_both_methods \
	tests/move/test_clone.py::test_a_new_snapshot_replaces_a_half_loaded_one \
	tests/move/test_cutover.py::test_it_fails_on_a_difference_until_that_is_mended \
	$(addprefix tests/end_to_end/test_random.py::test_,every_type_prints_as_the_server_prints_it random_ddl_is_followed \
		a_history_and_its_undo_give_the_start)

# Apply's threads overlap where there are several windows, and where it is stopped or fails while it waits.
TSAN_TESTS := $(addprefix tests/end_to_end/test_random.py::test_,random_ddl_is_followed \
		planted_conflicts_come_out_alike_at_any_window) \
	$(addprefix tests/apply/test_apply.py::test_,follow_across_reconnects_until_an_end \
		a_conflict_late_in_a_large_transaction_undoes_it_all) \
	tests/end_to_end/test_services.py::test_apply_stops_while_it_waits_for_a_lock \
	tests/move/test_clone.py::test_rows_go_in_on_several_connections \
	tests/move/test_cutover.py::test_it_takes_everything_and_ends_the_follower \
	$(addprefix tests/capture/test_snapshot_jobs.py::test_,the_file_reads_as_that_of_one_job \
		helpers_that_are_ended_leave_their_work_to_the_leader)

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
	$(WITH_INSTALL) $(PYTEST) tests $(PYTEST_FLAGS)

test-asan: ## apply, capture and the plugin under ASan and UBSan, in a part of the tests with servers
	CFLAGS='$(SANITIZE)' $(WITH_SANITIZER) address $(B)/sanitized $(PYTEST) --seed 1 $(ASAN_TESTS) $(PYTEST_FLAGS)

test-tsan: ## the threads of apply and capture under TSan, likewise
	CFLAGS='-O1 -g1 -fsanitize=thread' $(WITH_SANITIZER) thread $(B)/threads $(PYTEST) --seed 1 $(TSAN_TESTS) $(PYTEST_FLAGS)

test-long: ## the tests with servers, with every route for each case, and the long random, fault and limit tests
	$(WITH_INSTALL) $(PYTEST) --long tests $(PYTEST_FLAGS)

fuzzers:
	$(MAKE) BUILD=$(B)/fuzz CC=clang CFLAGS='$(SANITIZE) -fsanitize=fuzzer-no-link' $(addprefix $(B)/fuzz/,$(FUZZERS))

fuzz: fuzzers ## run each fuzzer for FUZZ_SECONDS, 900 by default
	$(PYTHON) tests/fuzz/run.py $(B)/fuzz $(FUZZ_SECONDS) $(FUZZERS)

coverage: ## line coverage of the library and the plugin
	scripts/coverage $(B)/coverage

# For each function. The analyzer's own default is 225000, which takes minutes.
ANALYZER_NODES ?= 10000

lint: $(GENERATED).h ## formatters in check mode, linters and the type checker
	$(PYTHON) scripts/check_structure.py
	clang-format --dry-run -Werror $(C_SOURCES)
	printf '%s\n' $(filter %.c,$(C_SOURCES)) | xargs -P "$$(nproc)" -I FILE clang-tidy --quiet FILE -- -std=gnu11 \
		$(LIBRARY_CPPFLAGS) -Iplugin -Itests -isystem $(shell $(PG_CONFIG) --includedir-server) -fno-caret-diagnostics \
		-Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_NODES)
	shellcheck $(SHELL_SOURCES)
	black --check --quiet --line-length 120 $(PYTHON_SOURCES)
	$(PYTHON) -m flake8 $(PYTHON_SOURCES)
	mypy --cache-dir $(B)/mypy tests/harness/cluster.py bench examples python scripts

format: ## rewrite the sources in the house layout
	clang-format -i $(C_SOURCES)
	black --quiet --line-length 120 $(PYTHON_SOURCES)

bench: ## time everything beside the peers; BENCH='bulk --runs 1' narrows it
	scripts/install-packages bench
	$(WITH_INSTALL) $(PYTHON) -m bench --chart docs/performance.svg $(BENCH)

-include $(wildcard $(B)/tests/*/*.d)
