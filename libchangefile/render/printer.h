/* What the formats share. Each is one function, in a file of its own. */
#ifndef RENDER_PRINTER_H
#define RENDER_PRINTER_H

#include "base/map.h"
#include "render/text.h"

#include <changefile/printer.h>

/* The parts of a line that depend only on the table, made once. */
typedef struct phrases {
    const cf_table *table;
    buffer text;
    buffer ends; /* of size_t */
} phrases;

struct cf_printer {
    cf_print_options options;
    buffer out;
    cf_text text;
    map phrases;  /* by OID */
    buffer stamp; /* what each line of the open transaction repeats */
    size_t label_width;
    struct script *script;
};

/* Sets `*fresh` if the table has none yet: the caller then adds them, each to `text` and ended by phrase_end. */
phrases *printer_phrases(cf_printer *p, const cf_table *table, bool *fresh, cf_error *error);
void phrase_end(phrases *list);

static inline void printer_phrase(cf_printer *p, const phrases *list, int index)
{
    const size_t *ends = BUFFER_ITEMS(&list->ends, size_t);
    size_t start = index ? ends[index - 1] : 0;

    buffer_append(&p->out, list->text.data + start, ends[index] - start);
}

bool phrases_check(const phrases *list, cf_error *error);

bool print_plain(cf_printer *p, const cf_change *change, cf_error *error);
bool print_json(cf_printer *p, const cf_change *change, cf_error *error);
bool print_wal2json(cf_printer *p, const cf_change *change, cf_error *error);
bool print_sql(cf_printer *p, const cf_change *change, cf_error *error);
void script_free(struct script *script);

/* What differs between two versions of a table, in a few words for people. False if nothing does. */
bool append_difference(cf_text *text, buffer *out, const cf_table *before, const cf_table *after);
void append_column_list(cf_text *text, buffer *out, const cf_table *table);
void append_plain_value(cf_text *text, buffer *out, const cf_value *value, const char *encoding);

#endif
