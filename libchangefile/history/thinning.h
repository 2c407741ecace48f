/* What the selection with which some input was written has left out of its history. */
#ifndef HISTORY_THINNING_H
#define HISTORY_THINNING_H

#include "stream/selector.h"

typedef struct thinning {
    bool by_table;
    bool by_transaction; /* by origin and the like, or as a patch */
    bool hides_ddl;      /* so the states of objects may be outdated */
    uint32_t missing_ops;
    cf_selector *columns; /* has the excluded columns */
} thinning;

/* Free it also after a failure. */
bool thinning_read(thinning *t, const cf_source *source, cf_error *error);
void thinning_free(thinning *t);

/* Whether a row's last change in the input may not have been its last on the source. */
static inline bool thinning_hides_writes(const thinning *t)
{
    return t->by_transaction || (t->missing_ops & (1u << CF_INSERT | 1u << CF_UPDATE | 1u << CF_REPLACE));
}

/* Whether the rows that the input leaves a table with may not be those that it had. */
static inline bool thinning_hides_rows(const thinning *t)
{
    return thinning_hides_writes(t) || (t->missing_ops & (1u << CF_DELETE | 1u << CF_TRUNCATE));
}

static inline bool thinning_hides_rewrites(const thinning *t)
{
    return t->missing_ops >> CF_REPLACE & t->missing_ops >> CF_OBJECT & 1;
}

static inline bool thinning_hides_columns(const thinning *t, const cf_table *table)
{
    return table->excluded_count > 0 || (t->columns && selector_note_table(t->columns, table));
}

#endif
