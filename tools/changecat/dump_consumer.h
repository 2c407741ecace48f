/* dump --consumer: the position moves only over output that has been written. */
#ifndef CHANGECAT_DUMP_CONSUMER_H
#define CHANGECAT_DUMP_CONSUMER_H

#include "inputs.h"

/* Zeros are a dump with no consumer, for which these calls do nothing. */
typedef struct dump_consumer {
    cf_consumer *consumer;
    cf_printer *printer;
    cf_position printed;
    bool has_printed;
    cf_time moved_at;
    bool was_interrupted; /* by a signal, before the end */
} dump_consumer;

bool dump_consumer_open(dump_consumer *d, inputs *in, cf_printer *printer);

/* Call it between transactions. It moves the position if that is due. */
bool dump_consumer_note(dump_consumer *d, cf_error *error);

/* Moves the position as far as the last of those calls, also after the reader has failed. */
bool dump_consumer_close(dump_consumer *d, cf_error *error);

/* The cf_write_fn for its printer. A signal to stop interrupts it only if the output takes nothing for some seconds. */
bool write_patiently(void *context, const void *bytes, size_t size);

#endif
