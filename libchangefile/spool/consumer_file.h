/* The file in which a spool keeps one consumer's position. */
#ifndef SPOOL_CONSUMER_FILE_H
#define SPOOL_CONSUMER_FILE_H

#include "base/file.h"
#include "stream/selector.h"

#include <changefile/consumer.h>

typedef struct consumer_record {
    uint64_t spool_id; /* 0 while it has no position */
    cf_position position;
    bound start; /* one that the position has not reached */
} consumer_record;

/* If there is no such consumer, `*missing` is set, and the record is zeros. */
bool consumer_file_read(const char *directory, const char *name, consumer_record *record, bool *missing,
                        cf_error *error);

/* Durably. The caller holds the consumer's lock. A file that exists needs no more disk space. */
bool consumer_file_write(const char *directory, const char *name, const consumer_record *record,
                         const file_access *access, cf_error *error);

bool consumer_records_equal(const consumer_record *a, const consumer_record *b);

#endif
