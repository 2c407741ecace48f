/* SipHash against the vectors of its authors, whose key and message count up from 0. */
#include "harness/check.h"

#include "base/siphash.h"

TEST(siphash_gives_the_published_values)
{
    siphash_key key;
    const char *rest = key.bytes + 8;

    for (int i = 0; i < 16; i++)
        key.bytes[i] = (char)i;
    CHECK(siphash(&key, load_le64(key.bytes), (span){rest, 0}) == 0x93f5f5799a932462u);
    CHECK(siphash(&key, load_le64(key.bytes), (span){rest, 7}) == 0xa129ca6149be45e5u);
    CHECK(siphash(&key, load_le64(key.bytes), (span){rest, 8}) == 0x3f2acc7f57c29bdbu);
}
