/* Names and values as UTF-8, for every format. */
#ifndef RENDER_TEXT_H
#define RENDER_TEXT_H

#include "base/charset.h"
#include "codec/value.h"

#include <changefile/table.h>

/* Zeros are one that is ready for use. */
struct cf_text {
    charset charset;
    buffer scratch;
    buffer result;
};

/* These live until the next call. */
span text_of_bytes(cf_text *text, span bytes, const char *encoding);
span text_of_value(cf_text *text, const cf_value *value, const char *encoding);

/* For people: quoted like a literal, and safe in a terminal. */
void text_plain_value(cf_text *text, buffer *out, const cf_value *value, const char *encoding);

/* `before`, such as a key, goes first as it is. */
void text_json_name(cf_text *text, buffer *out, const char *before, const char *name, const char *encoding);

/* Numbers and booleans bare, NULL as null, and all else as a string, NaN and the infinities too. */
void text_json_value(cf_text *text, buffer *out, const cf_value *value, const char *encoding);

bool value_is_finite_number(const cf_value *value);
void text_json_table(cf_text *text, buffer *out, const cf_table *table);

/* The column's type as format_type prints it. */
span text_of_type(cf_text *text, const cf_type_name *type, const char *encoding);

/* Takes the lowest flag out of `flags` and names it; NULL if there is none. */
const char *next_flag_name(uint32_t *flags, bool of_transaction);

bool text_failed(const cf_text *text);
void text_clear(cf_text *text);

#endif
