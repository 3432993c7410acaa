# jsmn, a JSON tokenizer in one header. A jsmn.h in this folder or on the system is used as it is;
# otherwise it is unpacked from the distribution's package, which needs no root.
JSMN := $(firstword $(wildcard jsmn.h /usr/include/jsmn.h))

$(OBJECTS): bindings/jsmn.h

bindings/jsmn.h: $(JSMN)
	@mkdir -p bindings
ifneq ($(JSMN),)
	cp $< $@
else
	@cd bindings && apt-get -qq download libjsmn-dev || { \
	  echo "Put jsmn.h, version 1.1, in this folder: see https://github.com/zserge/jsmn" >&2; exit 1; }
	dpkg-deb --fsys-tarfile bindings/libjsmn-dev_*.deb | tar -xO ./usr/include/jsmn.h > $@
endif
