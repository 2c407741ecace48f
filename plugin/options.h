/* The plugin's options. */
#ifndef PLUGIN_OPTIONS_H
#define PLUGIN_OPTIONS_H

#include "compat.h"

#include "stream/selector.h"

typedef struct plugin_options {
    cf_selector *selector;
    int compression_level; /* 0 for none */
    int format;
} plugin_options;

/* `list` is of DefElem. The selector must exist. */
void options_parse(plugin_options *options, List *list);

#endif
