# Builds everything under $(BUILD). "make help" lists the targets.
PG_CONFIG ?= pg_config
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
BUILD ?= build
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config
OBJCOPY ?= objcopy
PYTHON ?= /usr/bin/python3
PYTHON_DIR ?= $(PREFIX)/lib/python3/dist-packages

VERSION := $(shell sed -n 's/^\#define CF_VERSION "\(.*\)"/\1/p' libchangefile/include/changefile/common.h)
SONAME := libchangefile.so.1
B := $(abspath $(BUILD))

# The plugin links the first group, which needs no libpq.
CORE_PARTS := base codec stream spool schema replay render
CLIENT_PARTS := merge history feed client capture apply move
objects_of = $(patsubst %.c,$(B)/%.o,$(wildcard $(addsuffix /*.c,$(1))))
GENERATED := $(B)/generated/repack_change.pb-c
CORE_OBJECTS := $(call objects_of,$(addprefix libchangefile/,$(CORE_PARTS))) $(GENERATED).o
LIBRARY_OBJECTS := $(CORE_OBJECTS) $(call objects_of,$(addprefix libchangefile/,$(CLIENT_PARTS)))
TOOL_OBJECTS := $(call objects_of,tools/changecat)

# Only changecat-publish links librdkafka, and it is built only where that is installed.
PUBLISHER := $(shell $(PKG_CONFIG) --exists rdkafka && echo changecat-publish)
PUBLISHER_OBJECTS := $(call objects_of,libchangefile/kafka tools/changecat-publish)

CORE_PACKAGES := libprotobuf-c libxxhash libzstd liblz4
CORE_LIBS = $(shell $(PKG_CONFIG) --libs $(CORE_PACKAGES)) -lm
LIBRARY_LIBS = $(CORE_LIBS) $(shell $(PKG_CONFIG) --libs libpq) -pthread
PUBLIC_CPPFLAGS := -D_GNU_SOURCE -I$(CURDIR)/libchangefile/include
CORE_CPPFLAGS := $(PUBLIC_CPPFLAGS) -I$(CURDIR)/libchangefile -isystem $(B)/generated \
	$(shell $(PKG_CONFIG) --cflags $(CORE_PACKAGES))
LIBRARY_CPPFLAGS := $(CORE_CPPFLAGS) $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --silence-errors --cflags libpq))
WARNINGS := -Wall -Wextra -Wmissing-prototypes -Wvla $(if $(WERROR),-Werror)
COMPILE = $(CC) -std=gnu11 $(WARNINGS) -MMD -MP $(CPPFLAGS) $(CFLAGS)

.PHONY: all client plugin install install-client install-plugin install-python install-python-bundle clean help
.DELETE_ON_ERROR:

all: client plugin ## build the plugin, the library and changecat

client: $(addprefix $(B)/,changecat $(PUBLISHER) libchangefile.a $(SONAME) changecat.1 changecat.bash) ## build without server headers

$(GENERATED).c $(GENERATED).h &: format/repack_change.proto
	@mkdir -p $(@D)
	protoc-c --proto_path=format --c_out=$(@D) $<

$(GENERATED).o: $(GENERATED).c
	$(CC) -fPIC -fvisibility=hidden $(CORE_CPPFLAGS) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

# The codec's inner loops gain much from vectorizing, which -O2 alone does little of.
$(B)/libchangefile/codec/%.o: VECTORIZE = -ftree-vectorize

$(B)/libchangefile/%.o: libchangefile/%.c | $(GENERATED).h
	@mkdir -p $(@D)
	$(COMPILE) -fPIC -fvisibility=hidden $(VECTORIZE) $(LIBRARY_CPPFLAGS) -c -o $@ $<

$(LIBRARY_OBJECTS): $(GENERATED).h

$(B)/tools/%.o: tools/%.c
	@mkdir -p $(@D)
	$(COMPILE) $(PUBLIC_CPPFLAGS) -c -o $@ $<

# As one object with its inner names made local, the archive too shows only cf_ names.
$(B)/libchangefile.a: $(LIBRARY_OBJECTS)
	$(CC) -r -nostdlib -o $(B)/libchangefile.o $^
	$(OBJCOPY) --wildcard --keep-global-symbol='cf_*' $(B)/libchangefile.o
	$(AR) rcs $@ $(B)/libchangefile.o

$(B)/$(SONAME): $(LIBRARY_OBJECTS) libchangefile/exports.map
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(SONAME),--version-script=libchangefile/exports.map \
		-o $@ $(LIBRARY_OBJECTS) $(LIBRARY_LIBS)

$(B)/changecat: $(TOOL_OBJECTS) $(B)/libchangefile.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBRARY_LIBS)

$(PUBLISHER_OBJECTS): $(GENERATED).h
$(PUBLISHER_OBJECTS): override CPPFLAGS += -I$(CURDIR)/libchangefile $(shell $(PKG_CONFIG) --cflags rdkafka)

$(B)/changecat-publish: $(filter-out %/publish_elsewhere.o,$(TOOL_OBJECTS)) $(PUBLISHER_OBJECTS) $(LIBRARY_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBRARY_LIBS) $(shell $(PKG_CONFIG) --libs rdkafka)

$(B)/changecat.1: $(B)/changecat
	$< --print-manual >$@

$(B)/changecat.bash: $(B)/changecat
	$< --print-completion >$@

# One build directory for each server, since its headers shape the objects.
SERVER_VERSION = $(shell $(PG_CONFIG) --version | sed 's/^[^0-9]*\([0-9.]*\).*/\1/')
PLUGIN_BUILD = $(B)/plugin-$(SERVER_VERSION)
PGXS_MAKE = $(MAKE) -C $(PLUGIN_BUILD) -f $(CURDIR)/plugin/Makefile TOP=$(CURDIR) CC='$(CC)' \
	PG_CONFIG='$(shell command -v $(PG_CONFIG))' LIBRARY_CPPFLAGS='$(CORE_CPPFLAGS)' LIBRARY_OBJECTS='$(CORE_OBJECTS)' \
	LIBRARY_LIBS='$(CORE_LIBS)' PLUGIN_CFLAGS='$(WARNINGS) $(PLUGIN_CFLAGS)'

plugin: $(CORE_OBJECTS) ## build the plugin for the server of PG_CONFIG, without libpq
	@mkdir -p $(PLUGIN_BUILD)/worker
	+$(PGXS_MAKE) all

install: install-client install-plugin ## install under PREFIX, and into the server of PG_CONFIG

install-plugin: plugin ## install only the plugin
	+$(PGXS_MAKE) install

install-client: client ## install only changecat and the library
	install -D -m 755 -t $(DESTDIR)$(PREFIX)/bin $(addprefix $(B)/,changecat $(PUBLISHER))
	install -D -m 644 -t $(DESTDIR)$(LIBDIR) $(B)/libchangefile.a $(B)/$(SONAME)
	ln -sf $(SONAME) $(DESTDIR)$(LIBDIR)/libchangefile.so
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/include libchangefile/include/changefile.h
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/include/changefile libchangefile/include/changefile/*.h
	install -d $(DESTDIR)$(LIBDIR)/pkgconfig $(DESTDIR)$(PREFIX)/lib/systemd/system
	sed 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR)|; s|@VERSION@|$(VERSION)|; s|@LIBS@|$(LIBRARY_LIBS)|' \
		libchangefile/libchangefile.pc.in >$(DESTDIR)$(LIBDIR)/pkgconfig/libchangefile.pc
	for unit in $(basename $(notdir $(wildcard packaging/changecat-*.in))); do \
		sed 's|@PREFIX@|$(PREFIX)|' packaging/$$unit.in >$(DESTDIR)$(PREFIX)/lib/systemd/system/$$unit || exit; done
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/man/man1 $(B)/changecat.1
	install -D -m 644 $(B)/changecat.bash $(DESTDIR)$(PREFIX)/share/bash-completion/completions/changecat
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/pgrepack_fmt format/repack_change.proto
	if [ -z '$(DESTDIR)' ] && [ "$$(id -u)" = 0 ]; then ldconfig; fi

install-python: ## install the Python package in PYTHON_DIR, to use the installed library
	install -D -m 644 -t '$(DESTDIR)$(PYTHON_DIR)/changefile' python/changefile/*.py python/changefile/py.typed

install-python-bundle: install-python $(B)/$(SONAME) ## the same with a library of its own, as pip does
	install -m 644 -t '$(DESTDIR)$(PYTHON_DIR)/changefile' $(B)/$(SONAME)

clean: ## remove all that was built
	rm -rf $(B)

help: ## list the targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1\t\2/p' $(filter-out %.d,$(MAKEFILE_LIST)) | expand -t 18

-include tests/targets.mk packaging/targets.mk
-include $(LIBRARY_OBJECTS:.o=.d) $(TOOL_OBJECTS:.o=.d) $(PUBLISHER_OBJECTS:.o=.d)
