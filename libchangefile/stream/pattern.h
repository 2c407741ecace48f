/* Dotted names as people write them in SQL, with * and |. */
#ifndef STREAM_PATTERN_H
#define STREAM_PATTERN_H

#include "base/arena.h"
#include "base/bytes.h"

enum { MOST_NAME_PARTS = 3 };

typedef struct name_pattern {
    const char *typed;
    const char *folded; /* with what was not in quotes in lower case */
} name_pattern;

typedef struct pattern {
    const char *text;
    name_pattern parts[MOST_NAME_PARTS];
    int part_count;
    bool matched;
} pattern;

/* Reads one pattern, and leaves `*at` at the end of the text or at the first unquoted character of `stops`. */
bool pattern_parse(const char **at, const char *stops, arena *memory, pattern *result, cf_error *error);

/* The same for a name that has one part, up to a comma. Dots and inner spaces need no quotes, and "" is empty. */
bool pattern_parse_plain(const char **at, arena *memory, pattern *result, cf_error *error);

/* The name is in UTF-8. */
bool name_matches(const name_pattern *p, span name);
bool name_has_wildcards(const name_pattern *p);
bool name_is_any(const name_pattern *p);

/*
 * Appends name=a,b for a list whose items each begin with a pointer to their text. It is sorted and has no repeats,
 * so that the order of options is no matter.
 */
void describe_sorted(buffer *out, const char *name, const buffer *list, size_t item_size);

#endif
