.PHONY: help demo test test-releases test-memory build-tests build-release lint e2e cluster image soak bench bench-backlog bench-fleet bench-operator fuzz check-library check-install check-upgrade check-debezium check-volumes manifests

TARGET := $(or $(CARGO_TARGET_DIR),target)
BENCH := --manifest-path tests/bench/Cargo.toml
FUZZ := --manifest-path tests/fuzz/Cargo.toml
TESTS := --workspace --exclude chsink-e2e
CHECK_ONLY := --config .config/check-only.toml
ON_RELEASE_BUILD = CHSINK_TEST_BINARY=$(abspath $(TARGET))/release/chsink tools/with-clickhouse \
	cargo test $(TESTS) --test integration
RUNNER = $(shell cargo nextest --version >/dev/null 2>&1 && echo nextest run --final-status-level skip || echo test)
# The tracked scripts whose first line names an interpreter.
scripts = $(shell git ls-files -z tools .ci "*.py" | xargs -0 awk 'FNR == 1 && /^\#!.*$(1)$$/ { print FILENAME }')

help: ## List these targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1:/p' Makefile | awk -F: '{ printf "%-14s %s\n", $$1, $$2 }'

demo: ## Send a few events through chsink into a local ClickHouse
	cargo build --package chsink
	@tools/with-clickhouse tools/demo $(TARGET)/debug/chsink

test: ## Run every test that needs no cluster
	tools/with-clickhouse cargo $(RUNNER) $(TESTS)
	$(if $(filter nextest,$(RUNNER)),cargo test $(TESTS) --doc)

build-tests: ## Build those tests without running them
	cargo test --locked $(TESTS) --no-run

lint: ## Run rustfmt, clippy, shellcheck, mypy, promtool and actionlint
	cargo fmt --all --check
	cargo fmt $(BENCH) --check
	cargo fmt $(FUZZ) --check
	shellcheck --exclude=SC1091 $(call scripts,sh)
	mypy --strict --scripts-are-modules --cache-dir $(TARGET)/mypy $(call scripts,python3)
	promtool check rules charts/chsink/files/alerts.yaml
	$(if $(shell command -v actionlint),actionlint,@echo "skipped: actionlint is not on PATH")
	cargo clippy --locked --workspace --all-targets --all-features -- -D warnings
	cargo clippy $(CHECK_ONLY) $(BENCH) --all-targets -- -D warnings
	cargo clippy $(CHECK_ONLY) $(FUZZ) --no-default-features --all-targets -- -D warnings

e2e: ## Run the tests on a kind cluster
	tools/e2e

cluster: ## Open a shell on a throwaway kind cluster that has the images
	@tools/e2e --shell

image: ## Build the container image
	tools/build-image

test-releases: ## Run the integration tests on each older ClickHouse, or on RELEASES="24.8 25.8"
	tools/test-releases $(RELEASES)

test-memory: build-release ## Run the memory tests at full size, under 128 and 512 MiB
	for limit in 128 512; do \
		CHSINK_TEST_MEMORY=$$limit CHSINK_TEST_SCALE=10 $(ON_RELEASE_BUILD) memory:: -- --nocapture --test-threads 1 || exit; \
	done
	CHSINK_TEST_LETTERS=1000000 $(ON_RELEASE_BUILD) in_flat_memory -- --nocapture

soak: build-release ## Kill the sidecar 10,000 times under load, behind a faulty proxy
	CHSINK_TEST_KILLS=10000 $(ON_RELEASE_BUILD) kills:: -- --nocapture

build-release:
	cargo build --release --package chsink

bench: build-release ## Measure chsink beside its peers, or only some rows: make bench ROWS="json yson"
	tools/with-clickhouse cargo run --release $(BENCH) -- --chsink $(TARGET)/release/chsink \
		$(or $(ROWS),--chart docs/performance.svg)

bench-backlog: ## Measure peak memory under a 2 GB backlog
	$(MAKE) bench ROWS=backlog

bench-fleet: ## Measure 100 sidecars against one server, with and without an insert budget
	$(MAKE) bench ROWS=fleet

bench-operator: ## Measure the operator on a kind cluster
	tools/e2e --benchmark

fuzz: ## Fuzz each parser for ten minutes
	tools/with-clickhouse tools/fuzz

check-library: ## Check the library alone, with the newest versions of its dependencies
	tools/check-library

check-install: ## Install from git and from packages, and load a file with each
	tools/with-clickhouse tools/check-install

check-upgrade: ## Upgrade the last release on a kind cluster, with a backlog and dead letters
	tools/e2e --upgrade

check-debezium: build-release ## Hold tables that real Debezium fills to their Postgres and MySQL sources
	tools/with-clickhouse tools/debezium/check.py $(TARGET)/release/chsink

check-volumes: build-release ## Cut the power of real ext4 and XFS volumes under load. It needs root
	for kind in ext4 xfs; do \
		unshare --mount env CHSINK_TEST_FILE_SYSTEM=$$kind CHSINK_TEST_KILLS=2000 $(ON_RELEASE_BUILD) -- \
			--nocapture stored_exactly_once kills_while_it_packs || exit; \
	done

manifests: ## Generate the CRD, docs/resource.md and charts/chsink.yaml again
	tools/build-manifests
