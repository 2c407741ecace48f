/* From a server encoding to UTF-8. Zeros are a converter that is ready for use. */
#ifndef BASE_CHARSET_H
#define BASE_CHARSET_H

#include "base/bytes.h"

#include <iconv.h>

typedef struct charset {
    char encoding[32];
    bool converts;
    iconv_t converter;
    buffer converted;
} charset;

/*
 * `text` itself if it needs no conversion, or else a copy that lives until the next call. Bytes that have no meaning
 * in the encoding pass through. Running out of memory shows in `converted.failed`.
 */
span charset_to_utf8(charset *c, const char *encoding, span text);
void charset_free(charset *c);

#endif
