/* A command's inputs and selectors, and the file that it writes. */
#ifndef CHANGECAT_INPUTS_H
#define CHANGECAT_INPUTS_H

#include "options.h"
#include "terminal.h"

typedef struct inputs {
    const arguments *args;
    cf_selector *selector;
    cf_reader *reader;
    cf_error error;

    /* If set, standard input is read through this. */
    cf_read_fn read;
    void *read_context;
} inputs;

/* Each leaves a failure in `error`. The first makes the selector and the reader; the second adds the operands. */
bool inputs_prepare(inputs *in, const arguments *args);
bool inputs_add(inputs *in);
void refuse_pipes(const arguments *args, const char *reader);

static inline bool inputs_open(inputs *in, const arguments *args)
{
    return inputs_prepare(in, args) && inputs_add(in);
}

/* Reports the failure, or else a name that matched nothing, and returns the exit status. */
int inputs_close(inputs *in, bool went_well);

cf_rewrite_options rewrite_options(const arguments *args);

/* For filter, compact and recover. */
typedef bool (*rewrite_fn)(cf_reader *, const cf_rewrite_options *, cf_summary *, cf_error *);
int run_rewrite(inputs *in, rewrite_fn rewrite);
void say_what_was_written(const arguments *args, const cf_summary *written);

static inline uint64_t changes_of(const cf_table_counts *counts)
{
    return counts->inserts + counts->updates + counts->deletes + counts->rows + counts->truncates;
}

uint64_t summary_changes(const cf_summary *summary);

/* Such as "3 inserts, 1 delete". It lives until the next call. */
const char *counts_text(const cf_table_counts *counts);

#endif
