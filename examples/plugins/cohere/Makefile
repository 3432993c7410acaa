CRATE := example_cohere
PLUGIN_TARGET_DIR ?= ../../../target/components

include ../../../host/templates/rust/both/Makefile
