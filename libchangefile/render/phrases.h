/* The parts of a line that depend only on the table, made once. */
#ifndef RENDER_PHRASES_H
#define RENDER_PHRASES_H

#include "base/buffer.h"
#include "base/map.h"

#include <changefile/printer.h>

typedef struct phrases {
    const cf_table *table;
    bool fresh; /* the last phrases_of made them */
    buffer text;
    buffer ends;  /* of size_t */
    buffer forms; /* of value_form, for each column, if the format needs them */
} phrases;

/* Adds each phrase to `text`, and ends it with phrase_end. */
typedef void (*phrase_maker)(cf_printer *p, phrases *list);

const phrases *phrases_of(map *by_oid, const cf_table *table, phrase_maker make, cf_printer *p, cf_error *error);
void phrases_free(void *entry);

static inline void phrases_forget(map *by_oid, const cf_table *table)
{
    phrases_free(map_remove(by_oid, table->oid));
}

static inline void phrase_end(phrases *list)
{
    BUFFER_PUSH(&list->ends, list->text.size);
}

static inline span phrase_span(const phrases *list, int index)
{
    const size_t *ends = BUFFER_ITEMS(&list->ends, size_t);
    size_t start = index ? ends[index - 1] : 0;

    return (span){list->text.data + start, ends[index] - start};
}

static inline void append_phrase(buffer *out, const phrases *list, int index)
{
    span phrase = phrase_span(list, index);

    buffer_append(out, phrase.data, phrase.size);
}

#endif
