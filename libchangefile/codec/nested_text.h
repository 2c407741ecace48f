/* The items in the text of an array, a record or a range, with the server's quoting. */
#ifndef CODEC_NESTED_TEXT_H
#define CODEC_NESTED_TEXT_H

#include "base/buffer.h"

typedef struct item_syntax {
    const char *enders;   /* of an item without quotes */
    const char *specials; /* for which an item gets quotes */
    bool is_array;        /* NULL is a word, and a quote gets a backslash where the others double it */
} item_syntax;

extern const item_syntax of_array, of_record, of_range;

/* Moves the next character from the text to `out`, which may be NULL, if it is in the set. */
bool nested_pass(span *text, const char *set, buffer *out);

/* Moves the next item from the text to `item`, in place of its contents. Returns false for NULL. */
bool nested_take(span *text, const item_syntax *s, buffer *item);
void nested_append(buffer *out, const item_syntax *s, span item);

#endif
