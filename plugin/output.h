/* Encodes changes, and sends the frames: as the slot's messages, or straight into the client's COPY. */
#ifndef PLUGIN_OUTPUT_H
#define PLUGIN_OUTPUT_H

#include "options.h"

typedef struct output output;

/* It lives as long as the current memory context. */
output *output_create(LogicalDecodingContext *decoding);
void output_configure(output *o, const plugin_options *options);

/* A change_sink, whose context is the output. */
bool output_write(void *context, const cf_change *change, cf_error *error);

/* When decoding ends without an error. */
void output_finish(output *o);

#endif
