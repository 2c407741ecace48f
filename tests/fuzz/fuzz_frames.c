/* Frames and payloads. The last byte chooses what reads them, and whether checksums are repaired first. */
#include "consume.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;

    char *bytes = memcpy(malloc(size), data, size);
    cf_error error;
    cf_reader *reader = cf_reader_create(NULL, &error);
    if (data[size - 1] < 240)
        repair_checksums(bytes, size - 1);
    cf_reader_add_memory(reader, bytes, size - 1, "input", &error);
    consume(reader, data[size - 1]);
    free(bytes);
    return 0;
}
