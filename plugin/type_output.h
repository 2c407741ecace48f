/* The text of the types that are not stored natively. */
#ifndef PLUGIN_TYPE_OUTPUT_H
#define PLUGIN_TYPE_OUTPUT_H

#include "compat.h"

#include "base/buffer.h"

#include <changefile/table.h>

typedef struct type_output type_output;

/* Made in the current memory context. The column's labels must outlive it. */
type_output *type_output_create(Oid type, const cf_column *column);
bool type_output_calls_function(const type_output *output);
void type_output_append(buffer *out, type_output *output, Datum datum);

#endif
