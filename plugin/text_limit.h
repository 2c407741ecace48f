/* A few bytes of a numeric print as 128 kB, so the text of a small array or document could fill the server's memory. */
#ifndef PLUGIN_TEXT_LIMIT_H
#define PLUGIN_TEXT_LIMIT_H

#include "compat.h"

#include "base/buffer.h"

/* `text` holds the printed values of one row. */
static inline void check_text_growth(const buffer *text)
{
    if (unlikely(text->size > INT32_MAX))
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("the text of a row is longer than 2 GB"));
}

#endif
