/* Statements that are ready to be sent, each with the row count that it must have. Running them needs nothing else. */
#ifndef APPLY_STEPS_H
#define APPLY_STEPS_H

#include "base/arena.h"
#include "client/session.h"

/* A statement that is prepared when it is first run. */
typedef struct prepared {
    char name[24];
    const char *sql;
    bool sent;
    bool ready;
} prepared;

#define ANY_COUNT (-1)

typedef struct step {
    const char *sql;
    prepared *prepared;       /* in place of `sql` */
    const named_query *query; /* likewise; the session has prepared it */
    bool is_gate;             /* nothing more is sent until it has gone through */
    int parameter_count;
    const char **values;
    int *lengths;
    int *formats;
    span copy_data; /* if the statement is a COPY */
    int64_t expected;
    size_t tag;         /* the caller's */
    int checked_column; /* likewise */
    bool prepares;
} step;

/* Zeros are an empty list. A failure to allocate sticks, and steps_run reports it. */
typedef struct steps {
    buffer list; /* of step */
    arena memory;
    buffer owned; /* of buffer: large parameters and COPY data */
    step spare;   /* what is handed out when there is no memory */
} steps;

/* The statement is copied. The step lives until the next is added. */
step *steps_add(steps *s, const char *sql, int parameter_count, int64_t expected);

/* A statement with text parameters, which are copied and end with NULL. */
step *steps_add_query(steps *s, const char *sql, ...) __attribute__((sentinel));

/* The bytes must last as long as the steps. */
void step_set(step *st, int index, span value, bool binary);

/* Takes the buffer's contents over, and leaves it empty. */
span steps_keep(steps *s, buffer *bytes);

typedef struct outcome {
    const step *failed; /* the first that did; NULL if the failure is no step's */
    int64_t count;      /* its row count, if that is what is wrong; otherwise ANY_COUNT, and the error says */
    cf_error error;
} outcome;

/* Runs them in a pipeline. After a wrong count, later steps may have been run. */
bool steps_run(steps *s, session *connection, outcome *result);
void steps_reset(steps *s);
void steps_free(steps *s);

#endif
