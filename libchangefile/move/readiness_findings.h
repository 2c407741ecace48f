/* Wording and reporting what the check finds, with one finding for many things that have the same fault. */
#ifndef MOVE_READINESS_FINDINGS_H
#define MOVE_READINESS_FINDINGS_H

#include "base/charset.h"
#include "base/map.h"
#include "client/session.h"

#include <changefile/move.h>

typedef struct findings {
    const cf_clone_options *options;
    const char *encoding; /* of the names */
    charset converter;
    int count;
    int stop_count;
} findings;

void findings_report(findings *f, bool stops, const cf_error *what);
/* Reports the error as a stop, unless the check itself has failed. Only then is it false. */
bool findings_take_refusal(findings *f, const cf_error *error);

/* The message is `before`, a count of `noun`, `after`, and the first names. */
typedef struct fault {
    bool stops;
    const char *before;
    const char *noun;
    const char *after;
    const char *hint; /* the statements follow it; may be NULL */
    cf_reason reason;
} fault;

/* Zeros are an empty one. A name or a statement that comes again counts once. */
typedef struct culprits {
    size_t count;
    buffer names;
    buffer statements;
    bool has_more_statements;
    map seen;
} culprits;

/* `statement` may be NULL or empty. */
void culprits_add(culprits *c, const char *name, const char *statement);
void culprits_add_object(culprits *c, const cf_object *object);
/* These empty the list. The first is false if it was empty. */
bool culprits_word(findings *f, culprits *c, const fault *kind, cf_error *what);
void culprits_report(findings *f, culprits *c, const fault *kind);

/* For rows of a name and a statement. It clears the result, and is false if there is none. */
bool findings_report_rows(findings *f, PGresult *result, const fault *kind);

#endif
