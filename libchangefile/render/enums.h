/*
 * The enum statements of one transaction in a script. A new label must be committed before anything uses it, and a
 * script commits only whole transactions. So a label that may be used is also added ahead, by statements that can be
 * repeated.
 */
#ifndef RENDER_ENUMS_H
#define RENDER_ENUMS_H

#include "base/arena.h"
#include "base/bytes.h"

#include <changefile/change.h>

/* Zeros are empty. */
typedef struct enum_changes {
    buffer statements;
    arena memory;
    cf_lsn transaction;
    bool can_go_ahead; /* the transaction's text is held back */
    bool adds_labels;
    bool goes_ahead;
} enum_changes;

void enums_begin(enum_changes *e, const cf_transaction *transaction, bool can_go_ahead);

/* Prints, in its place, a statement that the schema sync wants run apart. */
void enums_print(enum_changes *e, const char *sql, buffer *out);

/* Whether it matters what the transaction goes on to say; and a value or statement of that. */
static inline bool enums_are_watching(const enum_changes *e)
{
    return e->adds_labels && !e->goes_ahead;
}
void enums_watch(enum_changes *e, span text);

/* Prints what must come before the transaction. */
void enums_print_ahead(const enum_changes *e, buffer *out);

bool enums_check(const enum_changes *e, cf_error *error);
void enums_free(enum_changes *e);

#endif
