/* Statements that are ready to be sent, each with the row count that it must have. Running them needs nothing else. */
#ifndef APPLY_PIPELINE_H
#define APPLY_PIPELINE_H

#include "apply/target.h"

#define ANY_COUNT (-1)

typedef struct request {
    const char *sql;
    uint64_t number;          /* if not 0, it is prepared under this when a connection first runs it */
    const named_query *query; /* in place of `sql`, and likewise prepared */
    bool is_gate;             /* nothing more is sent until it has gone through */
    int parameter_count;
    const char **values;
    int *lengths;
    int *formats;
    span copy_data; /* if the statement is a COPY */
    int64_t expected;
    PGresult **answer;  /* if set, its result replaces the one there, unless an earlier request has failed */
    size_t tag;         /* the caller's */
    int checked_column; /* likewise */
    bool prepares;
} request;

/* Zeros are an empty one. A failure to allocate sticks, and pipeline_run reports it. */
typedef struct pipeline {
    buffer list; /* of request */
    arena memory;
    buffer owned;  /* of buffer: large parameters and COPY data */
    request spare; /* what is handed out when there is no memory */
} pipeline;

/* The statement is copied. The request lives until the next is added. */
request *pipeline_add(pipeline *s, const char *sql, int parameter_count, int64_t expected);

/* A statement with text parameters, which are copied and end with NULL. */
request *pipeline_add_query(pipeline *s, const char *sql, ...) __attribute__((sentinel));

/* The bytes must last as long as the pipeline. */
void request_set(request *rq, int index, span value, bool binary);

/* Takes the buffer's contents over, and leaves it empty. */
span pipeline_keep(pipeline *s, buffer *bytes);

typedef struct outcome {
    const request *failed; /* the first that did; NULL if the failure is no request's */
    int64_t count;         /* its row count, if that is what is wrong; otherwise ANY_COUNT, and the error says */
    cf_error error;
} outcome;

/* Whether a unique or an exclusion constraint refused it. */
static inline bool outcome_collided(const outcome *out)
{
    return error_is(&out->error, "23505") || error_is(&out->error, "23P01");
}

/* After a wrong count, later requests may have been run. */
bool pipeline_run(pipeline *s, target *t, outcome *result);
void pipeline_reset(pipeline *s);
void pipeline_free(pipeline *s);

/* Gives back a numbered statement, with the next run of the session's buffer. */
void pipeline_deallocate(target *t, uint64_t number);

#endif
