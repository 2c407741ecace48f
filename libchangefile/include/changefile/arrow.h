/* Changes and rows as Apache Arrow's record batches, through its C interface. docs/arrow.md has columns and types. */
#ifndef CHANGEFILE_ARROW_H
#define CHANGEFILE_ARROW_H

#include <changefile/selector.h>

/* Arrow's specification fixes these structs and their guards, so that any two libraries can share them. */
#ifndef ARROW_C_DATA_INTERFACE
#define ARROW_C_DATA_INTERFACE

#define ARROW_FLAG_DICTIONARY_ORDERED 1
#define ARROW_FLAG_NULLABLE 2
#define ARROW_FLAG_MAP_KEYS_SORTED 4

struct ArrowSchema {
    const char *format, *name, *metadata;
    int64_t flags, n_children;
    struct ArrowSchema **children, *dictionary;
    void (*release)(struct ArrowSchema *);
    void *private_data;
};

struct ArrowArray {
    int64_t length, null_count, offset, n_buffers, n_children;
    const void **buffers;
    struct ArrowArray **children, *dictionary;
    void (*release)(struct ArrowArray *);
    void *private_data;
};
#endif

#ifndef ARROW_C_STREAM_INTERFACE
#define ARROW_C_STREAM_INTERFACE

struct ArrowArrayStream {
    int (*get_schema)(struct ArrowArrayStream *, struct ArrowSchema *);
    int (*get_next)(struct ArrowArrayStream *, struct ArrowArray *);
    const char *(*get_last_error)(struct ArrowArrayStream *);
    void (*release)(struct ArrowArrayStream *);
    void *private_data;
};
#endif

/* As cf_selector_add takes it. */
typedef struct cf_rule_text {
    cf_rule rule;
    const char *text;
} cf_rule_text;

/* What is read. All of it is copied. */
typedef struct cf_arrow_input {
    const char *const *paths; /* files and spools */
    size_t path_count;
    const cf_rule_text *rules;
    size_t rule_count;
} cf_arrow_input;

typedef struct cf_arrow_options {
    cf_arrow_input input; /* its rules must leave one table, with its partitions */
    bool rows; /* in place of changes, the rows as of CF_END; only the rules on tables may stand beside that */

    /* A value that its column's type cannot hold is an error, but for these two. */
    const char *const *text_columns; /* they come as PostgreSQL prints them; names in UTF-8 */
    size_t text_column_count;
    bool keep_unfit; /* such a value is null, and the column "_unfit" has its text */
} cf_arrow_options;

/* One table's changes or rows. It reads the input once to learn all of the table's columns, and takes nothing newer. */
CF_API bool cf_arrow_open(const cf_arrow_options *options, struct ArrowArrayStream *stream, cf_error *error);

/* All tables' changes, for a writer of files. They come in rounds, each of whole transactions. */
typedef struct cf_export cf_export;

typedef struct cf_export_options {
    cf_arrow_input input;
    const char *mark;     /* the one that was stored with the last round's files; NULL at the beginning */
    const char *consumer; /* if the input is a spool, it keeps a copy of the position under this name; may be NULL */
    bool follow;
    double round_seconds; /* with `follow`; a round also ends at about a gigabyte */
    cf_observer observer;
} cf_export_options;

/* Changes of one table on one day, with the same columns. You release both structs. */
typedef struct cf_export_batch {
    char path[512]; /* for a file that begins with it: relative, unique, and with no ending */
    uint32_t table_oid;
    bool continues; /* it may go into the file of the table's last batch in this round */
    struct ArrowSchema schema;
    struct ArrowArray array;
} cf_export_batch;

CF_API cf_export *cf_export_open(const cf_export_options *options, cf_error *error);

/* CF_DONE ends a round. Store its files and its mark as one step, then confirm, and go on unless it was the last. */
CF_API cf_step cf_export_next(cf_export *e, cf_export_batch *batch, cf_error *error);
CF_API const char *cf_export_mark(const cf_export *e); /* "" before the first transaction */
/* Where a label was last renamed or an attribute added or dropped, as a file's name would begin there; or "". */
CF_API const char *cf_export_retyping(const cf_export *e);
CF_API bool cf_export_confirm(cf_export *e, cf_error *error);
CF_API bool cf_export_has_ended(const cf_export *e); /* at the input's end, or because the observer said to stop */
CF_API void cf_export_close(cf_export *e);

#endif
