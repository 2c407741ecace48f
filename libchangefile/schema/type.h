/* Types, values and partition bounds as SQL. Nothing from the source gets through but quoted names and values. */
#ifndef SCHEMA_TYPE_H
#define SCHEMA_TYPE_H

#include "base/bytes.h"

#include <changefile/table.h>

void type_append_sql(buffer *out, const cf_type_name *type, bool with_modifier);

/* As format_type prints it with the default search path. It is not safe as SQL. */
void type_append_display(buffer *out, const cf_type_name *type);

/* What follows a column's name to compare it by the equality of its base type. */
void type_append_equals(buffer *out, const cf_column *column);

/* NULL, or the value's text in quotes. */
void append_literal(buffer *sql, const cf_value *value);
/* False if the text is anything but keywords and constants in the shape of a bound. */
bool bound_append_sql(buffer *out, const char *bound);

/* Whether the server casts between these built-in types by keeping the bytes. */
bool type_casts_in_place(const cf_type_name *from, const cf_type_name *to);

#endif
