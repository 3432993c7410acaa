# Each target sets up what it needs. Downloads go to .tools/, which is safe to delete.

TOOLS := $(CURDIR)/.tools
VENV := .tools/venv
PYTHON_READY := $(VENV)/installed
MODEL := .tools/smollm2.gguf
TARGET := $(or $(CARGO_TARGET_DIR),target)
GO_READY := .tools/go/installed
VALKEY_READY := .tools/valkey/installed
WITH_TOOLS := PATH="$(CURDIR)/$(VENV)/bin:$(TOOLS)/go/bin:$$PATH"
CONDA_INSTALL = micromamba create --yes --quiet --root-prefix "$(TOOLS)/mamba" --prefix "$(CURDIR)/$(@D)" \
	--override-channels --channel conda-forge
PLUGINS := .tools/plugins
NODE_TOOLS := .tools/node
GUESTS := agentrouter-sdk example-cohere 'builtin-*' 'plugin-*'
REQUIRE_BROWSER = test -n "$$CHROMIUM" || command -v chromium-browser >/dev/null || scripts/require chromium

# Debian keeps nginx outside an ordinary user's PATH.
export PATH := $(PATH):/usr/sbin

# Every plugin folder shares these. The built-in components have filled this target folder already.
export PLUGIN_TOOLS := $(TOOLS)/plugin-tools
export PLUGIN_TARGET_DIR := $(abspath $(TARGET))/components
PLUGIN_SOURCES = $(shell find wit plugin-sdk host/templates host/src/cli/plugin/new.rs examples/plugins scripts/build-plugins \
	tests/e2e/languages/guests \
	-name bindings -prune -o -name __pycache__ -prune -o -type f ! -name 'plugin.wasm*' -print)

.PHONY: run test test-console lint soak bench bench-plugins test-real test-servers test-agents test-encoders test-plugin-memory release wasm-target
.PHONY: tuned dist test-dist fuzz bench-wide bench-growth bench-peers bench-replicas bench-bill bench-requests bench-tools bench-program
.PHONY: soak-cluster test-redis bench-reports tools test-programs test-plugins test-sdks
.DELETE_ON_ERROR:

run: release
	"$(TARGET)/release/agentrouter" $(if $(wildcard config.toml),--config config.toml,demo)

test: $(PYTHON_READY) .tools/ai-sdk/installed $(VALKEY_READY)
	scripts/require redis-server
	scripts/require postgres
	$(MAKE) test-programs
	$(MAKE) test-plugins
	cargo test --workspace --locked
	$(MAKE) --jobs 2 --output-sync test-sdks test-console

# All that `lint` and `test` would download as they go.
tools: $(PYTHON_READY) $(GO_READY) $(VALKEY_READY) $(NODE_TOOLS)/installed $(addsuffix /installed,.tools/ai-sdk .tools/browser .tools/oidc)
	for program in redis-server postgres jsmn; do scripts/require $$program || exit; done
	$(REQUIRE_BROWSER)
	for language in python js go; do $(WITH_TOOLS) $(MAKE) -C host/templates/$$language/both tools || exit; done

# With `--tests`, the dependencies get the features that `cargo test` gives them, and are built once.
test-programs: wasm-target
	cargo build --workspace --bins --tests --locked

test-plugins:
	$(MAKE) $(PLUGINS)/built GATEWAY="$(TARGET)/debug/agentrouter"

test-sdks: $(PYTHON_READY) .tools/ai-sdk/installed
	AGENTROUTER_BIN="$(TARGET)/debug/agentrouter" $(VENV)/bin/pytest tests/python/sdk

# Tests the debug binary as it stands, unless AGENTROUTER_BIN names another.
test-console: .tools/browser/installed .tools/oidc/installed
	$(REQUIRE_BROWSER)
	NODE_PATH=.tools/browser/node_modules:.tools/oidc/node_modules AGENTROUTER_BIN="$(or $(AGENTROUTER_BIN),$(TARGET)/debug/agentrouter)" \
		node --test --test-concurrency 1 tests/browser/*.test.cjs

lint: wasm-target $(PYTHON_READY) $(GO_READY) $(NODE_TOOLS)/installed tests/fuzz/Cargo.lock
	@cargo fmt --version >/dev/null 2>&1 || rustup component add rustfmt
	@cargo clippy --version >/dev/null 2>&1 || rustup component add clippy
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	cargo clippy $(addprefix -p ,$(GUESTS)) --target wasm32-wasip2 --locked -- -D warnings
	cargo fmt --manifest-path tests/fuzz/Cargo.toml --check
	cargo clippy --manifest-path tests/fuzz/Cargo.toml --target-dir "$(TARGET)" --no-default-features -- -D warnings
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(WITH_TOOLS) scripts/lint-plugins $(VENV) $(NODE_TOOLS)
	$(NODE_TOOLS)/node_modules/.bin/tsc --noEmit --allowJs --checkJs --strict --target esnext --module preserve \
		host/console/*.d.ts host/console/main.js
	NODE_PATH=$(NODE_TOOLS)/node_modules $(NODE_TOOLS)/node_modules/.bin/eslint --config scripts/eslint.config.cjs \
		host/console tests/browser

# The fault test of `make test`, until both the time and the count are reached.
SOAK_SECONDS ?= 1200
SOAK_REQUESTS ?= 1000000
SOAK_SEED ?= 1
soak: release
	scripts/require redis-server
	scripts/require postgres
	SOAK_SECONDS=$(SOAK_SECONDS) SOAK_REQUESTS=$(SOAK_REQUESTS) SOAK_SEED=$(SOAK_SEED) \
		AGENTROUTER_BIN="$(abspath $(TARGET))/release/agentrouter" \
		cargo test --workspace --locked --test e2e a_bad_day -- --nocapture

# The test of three gateways and one ledger, at full length.
LEDGER_REQUESTS ?= 100000
soak-cluster: release
	scripts/require redis-server
	scripts/require postgres
	LEDGER_REQUESTS=$(LEDGER_REQUESTS) AGENTROUTER_BIN="$(abspath $(TARGET))/release/agentrouter" \
		cargo test --workspace --locked --test e2e three_gateways:: -- --nocapture

# The tests of what gateways share, again on Valkey and on a Redis Cluster.
test-redis: test-programs $(VALKEY_READY)
	scripts/require redis-server
	scripts/require postgres
	for kind in valkey cluster; do REDIS_KIND=$$kind cargo test --workspace --locked --test e2e -- \
		cache:: conversations:: plugins::capabilities sessions:: team:: || exit; done

FUZZ_SECONDS ?= 300
FUZZ_TARGETS ?= $(basename $(notdir $(wildcard tests/fuzz/src/bin/*.rs)))
fuzz: .tools/cargo-fuzz/bin/cargo-fuzz tests/fuzz/Cargo.lock
	PATH="$(TOOLS)/cargo-fuzz/bin:$$PATH" tests/fuzz/run $(FUZZ_SECONDS) $(FUZZ_TARGETS)

# Options go in ARGS: make bench ARGS=--help
# They measure the build that `cargo install` makes, or with BUILD=tuned that of `make tuned`.
BUILD := release
BENCH := "$(TARGET)/release/bench" --gateway "$(TARGET)/$(BUILD)/agentrouter" --nginx "$$(command -v nginx)"
PEERS := $(patsubst tests/bench/peers/%.txt,.tools/peers/%/installed,$(wildcard tests/bench/peers/*.txt))

bench: bench-tools
	$(BENCH) $(ARGS)

bench-wide: bench-tools
	$(BENCH) --rows wide $(ARGS)

bench-growth: bench-tools
	$(BENCH) --rows growth $(ARGS)

# Beside other gateways, with no network but loopback. A run of every row redraws the chart.
bench-peers: bench-tools $(PEERS)
	python3 scripts/loopback_only.py $(BENCH) --peers .tools/peers \
		$(if $(findstring --rows,$(ARGS)),,--chart docs/performance.svg) $(ARGS)

# Hit rates and waits on simulated replicas. ARGS may name a trace file.
bench-replicas: $(BUILD) .tools/peers/smg/installed .tools/peers/vllm-router/installed $(PYTHON_READY)
	PYTHONPATH=tests/python $(VENV)/bin/python scripts/loopback_only.py $(VENV)/bin/python tests/bench/replicas/main.py \
		--gateway "$(TARGET)/$(BUILD)/agentrouter" --peers .tools/peers $(ARGS)

# The cost of a router's call in each language, and start-up with each.
bench-plugins: bench-tools
	$(MAKE) $(PLUGINS)/built GATEWAY="$(TARGET)/$(BUILD)/agentrouter"
	$(BENCH) --routers $(PLUGINS) $(ARGS)

# What agents' sessions cost on a simulated provider. ARGS may name a file of recorded ones.
bench-bill:
	cargo run --release --locked -p agentrouter-bill -- $(ARGS)

# Fills the request log on each database engine, and times searches of it. `make test` runs the same test on a small log.
LOGGED_REQUESTS ?= 10000000
bench-requests: $(BUILD)
	scripts/require postgres
	LOGGED_REQUESTS=$(LOGGED_REQUESTS) AGENTROUTER_BIN="$(abspath $(TARGET))/$(BUILD)/agentrouter" \
		cargo test --workspace --locked --test e2e request_log::scale::searches -- --nocapture --test-threads 1

# A month's reports from a year of usage, on SQLite and on PostgreSQL.
REPORT_KEYS ?= 1000
bench-reports: $(BUILD)
	scripts/require postgres
	REPORT_KEYS=$(REPORT_KEYS) AGENTROUTER_BIN="$(abspath $(TARGET))/$(BUILD)/agentrouter" \
		cargo test --workspace --locked --test e2e database::year -- --nocapture --test-threads 1

bench-tools: $(BUILD) bench-program
	scripts/require nginx
	scripts/require redis-server
	scripts/require postgres

bench-program:
	cargo build --release --locked -p agentrouter-bench

# Tests the release binary, unless AGENTROUTER_BIN names another.
REAL_READY := $(PYTHON_READY) $(if $(AGENTROUTER_BIN),,release)
REAL_GATEWAY := $(or $(AGENTROUTER_BIN),$(TARGET)/release/agentrouter)
REAL_BIN := AGENTROUTER_BIN="$(REAL_GATEWAY)"

test-real: test-servers test-agents test-encoders test-plugin-memory

test-servers: .tools/llama.cpp/installed .tools/ollama/installed $(MODEL) $(REAL_READY)
	$(REAL_BIN) $(VENV)/bin/pytest tests/python/real $(ARGS)

# The mock providers are expected beside the binary.
test-agents: .tools/agents/installed .tools/gemini/installed .tools/opencode/installed .tools/qwen/installed .tools/aider/installed $(REAL_READY)
	$(if $(AGENTROUTER_BIN),,cargo build --release --locked -p agentrouter-harness --bin mock)
	$(REAL_BIN) $(VENV)/bin/python scripts/loopback_only.py $(VENV)/bin/pytest tests/python/agents $(ARGS)

# `make test` runs the same test with a tenth of the calls.
test-plugin-memory: $(REAL_READY)
	$(MAKE) $(PLUGINS)/built GATEWAY="$(REAL_GATEWAY)"
	ROUTER_CALLS=1000000 AGENTROUTER_BIN="$(abspath $(REAL_GATEWAY))" \
		cargo test --workspace --locked --test e2e router_memory -- --nocapture

test-encoders: test-programs
	cargo test --workspace --locked --test e2e intents::encoder -- --ignored

# A release archive and the crates, in dist/.
dist: tuned
	scripts/dist "$(TARGET)"

test-dist: dist
	scripts/check-dist "$(TARGET)"

release: wasm-target
	cargo build --release --locked

# The release build, guided by a profile of the benchmark's workloads.
tuned: $(TARGET)/tuned/agentrouter

GATEWAY_SOURCES = $(shell find Cargo.* host plugin-sdk plugins wit scripts/build-tuned -type f)
$(TARGET)/tuned/agentrouter: $(GATEWAY_SOURCES) | wasm-target bench-program
	scripts/build-tuned "$(TARGET)"

wasm-target:
	@test -d "$$(rustc --print target-libdir --target wasm32-wasip2)" || rustup target add wasm32-wasip2

# The stamp is a copy, because a checkout renews the file's date without changing it.
$(PLUGINS)/built: $(PLUGIN_SOURCES) | $(PYTHON_READY) $(GO_READY)
	scripts/require npm
	scripts/require jsmn
	$(WITH_TOOLS) scripts/build-plugins "$(GATEWAY)" $(@D)
	touch $@

# So that the fuzzer runs the versions that the gateway does. Cargo adds the fuzzer's own.
tests/fuzz/Cargo.lock: Cargo.lock
	cp $< $@

.tools/cargo-fuzz/bin/cargo-fuzz:
	cargo install --locked --debug --root .tools/cargo-fuzz cargo-fuzz@0.13.2

.tools/browser/installed:
	scripts/require npm
	npm install --loglevel=error --no-audit --no-fund --prefix $(@D) playwright-core@1.64.1
	touch $@

# This version runs on Node.js 20.
.tools/oidc/installed:
	scripts/require npm
	npm install --loglevel=error --ignore-scripts --no-audit --no-fund --prefix $(@D) oidc-provider@8.8.1
	touch $@

.tools/ai-sdk/installed:
	scripts/require npm
	npm install --loglevel=error --ignore-scripts --no-audit --no-fund --prefix $(@D) ai@6.0.357 @ai-sdk/openai@3.0.141 zod@4.7.2
	touch $@

$(NODE_TOOLS)/installed:
	scripts/require npm
	npm install --loglevel=error --no-audit --no-fund --prefix $(@D) eslint@10.16.0 @eslint/js@10.0.1 typescript@7.0.2
	touch $@

$(PYTHON_READY): tests/python/requirements.txt
	cmp -s $< $@ || scripts/make-venv $(VENV) $<
	cp $< $@

.tools/peers/%/installed: tests/bench/peers/%.txt
	cmp -s $< $@ || scripts/make-venv $(@D) $<
	cp $< $@

# Without micromamba, the system's own Go serves.
$(GO_READY):
	@command -v micromamba >/dev/null || command -v go >/dev/null || \
		{ echo "The Go plugins need Go 1.26 or newer (https://go.dev/dl), or micromamba to install it" >&2; exit 1; }
	if command -v micromamba >/dev/null; then $(CONDA_INSTALL) go-nocgo=1.26; else mkdir -p $(@D); fi
	touch $@

# Debian 12 has no Valkey, so conda-forge's comes first.
$(VALKEY_READY):
	if command -v micromamba >/dev/null; then $(CONDA_INSTALL) valkey-server=9; \
	else scripts/require valkey-server && mkdir -p $(@D); fi
	touch $@

.tools/llama.cpp/installed: PACKAGE := llama.cpp=9222=cpu*
.tools/ollama/installed: PACKAGE := ollama=0.24.0=cpu*
.tools/nodejs/installed: PACKAGE := nodejs=22
.tools/python/installed: PACKAGE := python=3.11
.tools/llama.cpp/installed .tools/ollama/installed .tools/nodejs/installed .tools/python/installed:
	@command -v micromamba >/dev/null || { echo "make test-real needs micromamba to install $(notdir $(@D)): see https://mamba.readthedocs.io" >&2; exit 1; }
	$(CONDA_INSTALL) '$(PACKAGE)'
	touch $@

.tools/agents/installed:
	@command -v npm >/dev/null || { echo "make test-real needs npm to install Codex CLI and Claude Code" >&2; exit 1; }
	npm install --prefix $(@D) --ignore-scripts --no-audit --no-fund @openai/codex@0.177.4 @anthropic-ai/claude-code@2.1.358
	touch $@

.tools/gemini/installed:
	scripts/require npm
	npm install --prefix $(@D) --ignore-scripts --no-audit --no-fund @google/gemini-cli@0.72.0
	touch $@

.tools/opencode/installed:
	scripts/require npm
	npm install --prefix $(@D) --ignore-scripts --no-audit --no-fund opencode-ai@1.19.5
	touch $@

# Qwen Code needs a newer Node.js than most systems have.
.tools/qwen/installed: | .tools/nodejs/installed
	scripts/require npm
	npm install --prefix $(@D) --ignore-scripts --no-audit --no-fund @qwen-code/qwen-code@0.35.1
	touch $@

# aider does not run on Python 3.13 or newer.
.tools/aider/installed: tests/python/agents/aider.txt | .tools/python/installed
	cmp -s $< $@ || PATH="$(TOOLS)/python/bin:$$PATH" scripts/make-venv $(@D) $<
	cp $< $@

$(MODEL): scripts/fetch_model.py | $(PYTHON_READY)
	$(VENV)/bin/python $< HuggingFaceTB/SmolLM2-135M-Instruct .tools/smollm2 $@
