/* Requests that write rows: as parameters, as arrays and as COPY data. */
#ifndef APPLY_ROWS_H
#define APPLY_ROWS_H

#include "apply/binding.h"
#include "apply/pipeline.h"

/* Zeros are one that is ready for use. */
typedef struct row_writer {
    shape shape; /* says which statement is added */
    buffer scratch;
    buffer parameters;
    size_t statement_count;
    uint64_t last_number;
} row_writer;

typedef struct row_pair {
    const cf_value *old_row;
    const cf_value *new_row;
} row_pair;

request *rows_add_one(row_writer *w, pipeline *s, bound_table *t, const cf_value *old_row, const cf_value *new_row,
                      size_t tag);
void rows_add_arrays(row_writer *w, pipeline *s, bound_table *t, const row_pair *rows, size_t count, int64_t expected);
void rows_add_copy(row_writer *w, pipeline *s, bound_table *t, const row_pair *rows, size_t count);
void rows_add_fit_checks(row_writer *w, pipeline *s, const bound_table *t, const row_pair *rows, size_t count,
                         size_t tag);
/* A binary parameter of type text[], with the column's old values, or the new where those are lacking. */
span rows_text_array(row_writer *w, pipeline *s, const bound_table *t, int column, const row_pair *rows, size_t count);
/* All that one change needs on the ordered path, whatever the shape was. */
bool rows_add_change(row_writer *w, pipeline *s, const cf_change *change, bound_table *t, size_t tag, cf_error *error);
/* Whether an update goes by way of the staging table, since it may collide with another of its net effect. */
bool update_is_staged(const bound_table *t, const cf_change *change);
/* Gives back the table's prepared statements, and frees it. */
bool rows_release_table(row_writer *w, target *on, bound_table *t, cf_error *error);
void rows_free(row_writer *w);

#endif
