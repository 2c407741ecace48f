/* What the library's other parts may ask of a consumer, beyond the public calls. */
#ifndef SPOOL_CONSUMER_H
#define SPOOL_CONSUMER_H

#include "spool/consumer_file.h"
#include "stream/position.h"

/* As cf_consumer_open, for one whose true position is kept elsewhere. The reader is left at the spool's beginning. */
cf_consumer *consumer_open_mirror(cf_reader *reader, const char *name, const cf_observer *observer, cf_error *error);

/* Stores that position, which may lie before the last. NULL is the beginning. */
bool consumer_mirror(cf_consumer *c, const position *truth, cf_error *error);

/* Makes a reader, whose only input is the spool, go on as the record says. */
bool consumer_place_reader(cf_reader *reader, const char *name, const consumer_record *record, cf_error *error);

#endif
