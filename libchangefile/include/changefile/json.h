/* Builds a JSON text, with the same escapes as the printer's. */
#ifndef CHANGEFILE_JSON_H
#define CHANGEFILE_JSON_H

#include <changefile/common.h>

typedef struct cf_json cf_json;

/* NULL if memory runs out. */
CF_API cf_json *cf_json_create(void);
CF_API void cf_json_free(cf_json *json);

/* Each adds a value. `key` is UTF-8 inside an object, and otherwise NULL. A failure shows at cf_json_finish. */
CF_API void cf_json_open(cf_json *json, const char *key, char bracket);                             /* '{' or '[' */
CF_API void cf_json_string(cf_json *json, const char *key, const char *text, const char *encoding); /* NULL is null */
CF_API void cf_json_bool(cf_json *json, const char *key, bool value);
CF_API void cf_json_unsigned(cf_json *json, const char *key, uint64_t value);
CF_API void cf_json_double(cf_json *json, const char *key, double value, int decimals); /* null unless finite */
CF_API void cf_json_close(cf_json *json, char bracket);                                 /* '}' or ']' */

/* The text, on one line, or NULL if memory ran out. It lives until the next call, which begins a new one. */
CF_API const char *cf_json_finish(cf_json *json);

#endif
