/* From our types and values to Arrow's. */
#ifndef FEED_CONVERSION_H
#define FEED_CONVERSION_H

#include "feed/node.h"
#include "render/text.h"
#include "render/value_form.h"

#define TEXT_TYPE ((arrow_type){.kind = ARROW_TEXT})

arrow_type arrow_type_of(const value_form *form);
/* One that holds the values of both; text, if nothing else does. */
arrow_type arrow_type_widen(arrow_type a, arrow_type b);

/* Zeros are one that is ready for use. */
typedef struct converter {
    cf_text text;
    arena memory;
    buffer element;
} converter;

/* The value must be present. False, with nothing added, if the node's type cannot hold it. */
bool convert_into(converter *c, node *n, const value_form *form, const cf_value *value, const char *encoding);

/* As PostgreSQL prints it; if that is no UTF-8, as it prints those bytes in a bytea. It lives until the next call. */
span convert_to_text(converter *c, const cf_value *value, const char *encoding);

bool converter_check(const converter *c, cf_error *error);
void converter_free(converter *c);

#endif
