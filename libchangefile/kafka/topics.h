/* Each table's topic, which no other table may have. */
#ifndef KAFKA_TOPICS_H
#define KAFKA_TOPICS_H

#include "base/map.h"
#include "render/text.h"

#include <changefile/reader.h>

#include <librdkafka/rdkafka.h>

/* Zeros, with `kafka` and the prefix set. */
typedef struct topics {
    rd_kafka_t *kafka;
    const char *prefix; /* NULL for the database's name */
    map claims;         /* by a hash of the name, to topic_claim */
    map by_oid;         /* to table_topic */
    buffer name;
    cf_text text;
    arena memory;
} topics;

bool topic_prefix_check(const char *prefix, cf_error *error);

/* Claims the topics of all selected tables in the spool, since earlier runs may have used them. */
bool topics_claim_all(topics *t, const char *directory, cf_selector *selector, cf_error *error);

/* Of the change's table, or of messages. Its opaque pointer says which, in words. NULL on failure. */
rd_kafka_topic_t *topics_find(topics *t, const cf_change *change, cf_error *error);
void topics_forget(topics *t, const cf_table *table);
void topics_free(topics *t);

#endif
