/* What each fuzzer does with a reader: every printer, the merge, the writer and the Arrow sheets. */
#ifndef FUZZ_CONSUME_H
#define FUZZ_CONSUME_H

#include "base/bytes.h"

#include <changefile.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* `way` chooses what is done with it. The reader is closed. */
void consume(cf_reader *reader, unsigned way);

/* Aborts unless the array is laid out as Arrow's specification says. */
void check_array(const struct ArrowSchema *schema, const struct ArrowArray *array);

/* Makes the checks of every frame right again, so that mutations reach the code behind them. */
void repair_checksums(char *bytes, size_t size);
bool discard_output(void *context, const void *bytes, size_t size);

#endif
