/* A value in the form that Debezium gives its type. docs/kafka.md lists where ours differ. */
#ifndef RENDER_DEBEZIUM_VALUES_H
#define RENDER_DEBEZIUM_VALUES_H

#include "render/text.h"
#include "render/value_form.h"

/* Zeros, with `text` set. A failure shows in `out`. */
typedef struct value_printer {
    cf_text *text;
    arena memory;
    buffer element;
    buffer scratch;
} value_printer;

/* An unchanged value gets the placeholder. */
void debezium_value(value_printer *p, buffer *out, const value_form *form, const cf_value *value, const char *encoding);
void value_printer_free(value_printer *p);

/* As a JSON string. */
void append_base64(buffer *out, span bytes);

#endif
