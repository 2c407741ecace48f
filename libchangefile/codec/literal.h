/* A value as a person typed it, read as each type that is not stored as its text. */
#ifndef CODEC_LITERAL_H
#define CODEC_LITERAL_H

#include "codec/value.h"

typedef struct literal {
    cf_value as[CF_JSONB + 1]; /* by storage type; NULL where it cannot be read as one */
    span number;               /* as the shortest numeric prints, or empty */
    bool is_hex;               /* if not, its bytea is the text's own bytes */
} literal;

/* Running out of memory shows in the arena's `failed`. */
void literal_parse(const char *text, arena *memory, literal *result);

/* By the server's equality. The value must be present. */
bool literal_equals(const literal *l, const cf_value *value, buffer *scratch);

/* For messages: the type's name in SQL, and examples of what is read as it. NULL for a type that is stored as text. */
const char *literal_type_name(cf_type type);
const char *literal_forms(cf_type type);

#endif
