/* The differences of one attempt, kept until it is known that DDL has not spoiled it. Zeros are none. */
#ifndef MOVE_COMPARE_DIFFERENCES_H
#define MOVE_COMPARE_DIFFERENCES_H

#include "base/arena.h"
#include "base/charset.h"

#include <changefile/compare.h>

typedef struct differences {
    const char *encoding; /* of what the sessions give */
    buffer list;          /* of cf_difference */
    uint64_t count;       /* without notes and single rows */
    arena memory;
    charset converter;
    buffer scratch;
} differences;

/* These give texts for people, which last as long as the differences. */
const char *differences_text(differences *f, const char *text);
/* The parts that are not empty, with dots between them. */
const char *differences_name(differences *f, const char *schema, const char *table, const char *name);
const char *differences_format(differences *f, const char *format, ...) PRINTF_LIKE(2);

void differences_add(differences *f, cf_difference difference);
bool differences_report(const differences *f, const cf_compare_options *options, cf_error *error);
void differences_free(differences *f);

#endif
