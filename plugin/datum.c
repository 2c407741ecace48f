/* The values whose bytes are not those of their datums, and so are made in a buffer. */
#include "datum.h"

#include "jsonb_text.h"
#include "report.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

cf_value value_in_text(cf_type storage, buffer *text, size_t start)
{
    if (!buffer_reserve(text, 0) || text->failed)
        report_out_of_memory();
    if (text->size - start > MaxAllocSize)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("the text of a value is longer than 1 GB"));
    return value_of_bytes(storage, NULL, text->size - start);
}

cf_value datum_to_text_value(Datum datum, cf_type storage, const numeric_parts *digits, buffer *text)
{
    size_t start = text->size;

    if (storage == CF_NUMERIC) {
        numeric_append_text(text, digits);
    } else if (storage == CF_JSONB) {
        jsonb_append_text(text, datum);
    } else {
        const Interval *interval = DatumGetIntervalP(datum);

        buffer_be64(text, (uint64)interval->time);
        buffer_be32(text, (uint32)interval->day);
        buffer_be32(text, (uint32)interval->month);
    }
    return value_in_text(storage, text, start);
}
