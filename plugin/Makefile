# The plugin, by PGXS. The top-level Makefile runs this in a build directory and supplies the library's objects.
MODULE_big = pgrepack_fmt
EXTENSION = pgrepack_fmt
DATA = $(notdir $(wildcard $(TOP)/plugin/pgrepack_fmt--*.sql))
OBJS = $(patsubst $(TOP)/plugin/%.c,%.o,$(wildcard $(TOP)/plugin/*.c $(TOP)/plugin/worker/*.c))

PG_CPPFLAGS = -I$(TOP)/plugin $(LIBRARY_CPPFLAGS) -isystem $(includedir_server) -idirafter $(TOP)/plugin/shim
# Before 16 every name is exported, and -Bsymbolic keeps other modules' names from standing in for ours.
SHLIB_LINK = $(LIBRARY_OBJECTS) $(LIBRARY_LIBS) -Wl,-Bsymbolic $(PLUGIN_LDFLAGS)

# Nothing here gains from being inlined into queries.
override with_llvm = no

VPATH = $(TOP)/plugin
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

# The server may have been built by a compiler with other warnings than this one has.
override CFLAGS := $(filter-out -W%,$(CFLAGS)) -MMD $(PLUGIN_CFLAGS)

$(shlib): $(LIBRARY_OBJECTS)

# A header that has gone is no error.
$(TOP)/%.h: ;
-include $(OBJS:.o=.d)
