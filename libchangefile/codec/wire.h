/* Values in PostgreSQL's binary form, as in COPY and in parameters. For CF_OTHER that is the text. */
#ifndef CODEC_WIRE_H
#define CODEC_WIRE_H

#include "base/arena.h"
#include "codec/value.h"

/* The value must be present. */
void value_append_wire(buffer *out, const cf_value *value);

/* The value points into `wire` or `memory`. False if the bytes are no such value. */
bool value_from_wire(cf_type type, span wire, arena *memory, cf_value *value);

#endif
