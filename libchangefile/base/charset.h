/* From a server encoding to UTF-8, as the server converts it. Zeros are a converter that is ready for use. */
#ifndef BASE_CHARSET_H
#define BASE_CHARSET_H

#include "base/bytes.h"

#include <iconv.h>

typedef struct utf8_character {
    uint8_t size;
    char bytes[3];
} utf8_character;

typedef struct charset {
    char encoding[32];
    bool converts;
    iconv_t converter;
    utf8_character upper_half[128]; /* of a single-byte encoding, as far as it has been met */
    char lacking[32];               /* an encoding that was needed, and that iconv does not have */
    buffer converted;
} charset;

/*
 * `text` itself if it needs no conversion, or else a copy that lives until the next call. Bytes that have no meaning
 * in the encoding pass through. Running out of memory shows in `converted.failed`.
 */
span charset_to_utf8(charset *c, const char *encoding, span text);
void charset_free(charset *c);

bool charset_fail_lacking(const charset *c, cf_error *error);

/* Fails if some text has passed unconverted for want of a converter. */
static inline bool charset_check(const charset *c, cf_error *error)
{
    return !c->lacking[0] || charset_fail_lacking(c, error);
}

#endif
