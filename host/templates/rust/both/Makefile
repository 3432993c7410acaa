# Builds plugin.wasm. Needs Rust 1.95 or newer, from rustup.

CRATE ?= {{crate}}
PLUGIN_TARGET_DIR ?= target
export PLUGIN_TARGET_DIR

# Cargo knows best what has changed, so it always runs.
.PHONY: plugin.wasm

plugin.wasm:
	@test -d "$$(rustc --print target-libdir --target wasm32-wasip2)" || rustup target add wasm32-wasip2
	RUSTFLAGS=-Ctarget-feature=+simd128 cargo build --profile component --target wasm32-wasip2 --target-dir "$$PLUGIN_TARGET_DIR"
	cp "$$PLUGIN_TARGET_DIR/wasm32-wasip2/component/$(CRATE).wasm" $@.tmp
	mv $@.tmp $@
