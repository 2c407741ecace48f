/* Keeping users' text as text: in a terminal, in JSON and in SQL. */
#ifndef BASE_ESCAPE_H
#define BASE_ESCAPE_H

#include "base/bytes.h"

/* UTF-8 with control characters and stray bytes as backslash escapes. A `quote` other than 0 goes around it. */
void escape_terminal(buffer *out, span text, char quote);

/* A UTF-8 name for people: bare if it is plain, and otherwise in double quotes. */
void escape_label(buffer *out, span name);

/* A JSON string with its quotes. A stray byte NN becomes the lone surrogate \udcNN, so that none is lost. */
void escape_json_text(buffer *out, span text);

/* The same for text in any server encoding, whose other bytes stay as they are. */
void escape_json_bytes(buffer *out, span text);

/* SQL on one line, which means the same under any standard_conforming_strings. Any server encoding will do. */
void escape_identifier(buffer *out, const char *name);
void escape_qualified(buffer *out, const char *schema, const char *name);
/* As to_regclass takes it, which is not all that SQL does. */
void escape_regclass(buffer *out, const char *schema, const char *name);
void escape_literal(buffer *out, span text);

/* In double quotes, with `escape` before each of those and before itself. */
void escape_quoted(buffer *out, const char *text, char escape);
/* Adds to the text of an array, which lacks its closing brace. */
void escape_array_element(buffer *array, const char *element);

#endif
