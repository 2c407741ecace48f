/* The differences of one attempt, kept until it is known that DDL has not spoiled it. Zeros are none. */
#ifndef MOVE_COMPARE_FINDINGS_H
#define MOVE_COMPARE_FINDINGS_H

#include "base/arena.h"
#include "base/charset.h"

#include <changefile/compare.h>

typedef struct findings {
    const char *encoding; /* of what the sessions give */
    buffer list;          /* of cf_difference */
    uint64_t count;       /* without notes and single rows */
    arena memory;
    charset converter;
    buffer scratch;
} findings;

/* These give texts for people, which last as long as the findings. */
const char *findings_text(findings *f, const char *text);
/* The parts that are not empty, with dots between them. */
const char *findings_name(findings *f, const char *schema, const char *table, const char *name);
const char *findings_format(findings *f, const char *format, ...) PRINTF_LIKE(2);

void findings_add(findings *f, cf_difference difference);
bool findings_report(const findings *f, const cf_compare_options *options, cf_error *error);
void findings_free(findings *f);

#endif
