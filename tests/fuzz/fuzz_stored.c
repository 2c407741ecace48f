/* Stored TOAST, by both methods. */
#include "consume.h"

#include "codec/stored.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    for (int cell = CELL_PGLZ; cell <= CELL_LZ4; cell++) {
        cf_value value = value_of_bytes(CF_TEXT, (const char *)data, size);
        arena memory = {0};
        cf_error error;

        value.cell = (uint8_t)cell;
        if (stored_expand(&value, &memory, &error) &&
            value.size != stored_expanded_size((span){(const char *)data, size}))
            abort();
        arena_free(&memory);
    }
    return 0;
}
