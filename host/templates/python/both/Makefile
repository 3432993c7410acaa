# Builds plugin.wasm from app.py. Needs Python 3.10 or newer, with pip.
# `make bindings` writes the typed modules that app.py imports, for editors and mypy.

WORLD ?= {{world}}
WIT ?= wit
PYTHON ?= python3
PLUGIN_TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/agentrouter/tools

VERSION := 0.25.0
export TOOL := $(PLUGIN_TOOLS)/componentize-py-$(VERSION)
COMPONENTIZE = PYTHONPATH="$$TOOL" $(PYTHON) "$$TOOL/bin/componentize-py" -d $(WIT) -w $(WORLD)

.PHONY: bindings tools

plugin.wasm: $(shell find . -name '*.py' ! -path './bindings/*' ! -path './.*') $(wildcard $(WIT)/*.wit) | tools
	$(COMPONENTIZE) componentize app -o $@.tmp
	mv $@.tmp $@

bindings: | tools
	rm -rf $@
	$(COMPONENTIZE) bindings $@

tools:
	@test -e "$$TOOL/installed" || { echo "Fetching componentize-py into $$TOOL" && \
	  $(PYTHON) -m pip install --quiet --upgrade --target "$$TOOL" componentize-py==$(VERSION) && \
	  touch "$$TOOL/installed"; }
