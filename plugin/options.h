/* The plugin's options. */
#ifndef PLUGIN_OPTIONS_H
#define PLUGIN_OPTIONS_H

#include "compat.h"

#include "stream/selector.h"

typedef struct plugin_options {
    cf_selector *selector;
    int compression_level; /* 0 for none */
    int format;
    cf_lsn copy_from; /* 0 unless frames go straight into a COPY; then where the slot must be */
    cf_lsn confirm;   /* 0, or where the slot is to be moved first */
} plugin_options;

/* `list` is of DefElem. The selector must exist. */
void options_parse(plugin_options *options, List *list);

#endif
