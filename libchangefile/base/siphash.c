/* SipHash-2-4, as Aumasson and Bernstein specify it. */
#include "base/siphash.h"

static inline uint64_t rotate(uint64_t word, int bits)
{
    return word << bits | word >> (64 - bits);
}

static inline void mix(uint64_t v[4])
{
    v[0] += v[1];
    v[2] += v[3];
    v[1] = rotate(v[1], 13) ^ v[0];
    v[3] = rotate(v[3], 16) ^ v[2];
    v[0] = rotate(v[0], 32) + v[3];
    v[2] += v[1];
    v[1] = rotate(v[1], 17) ^ v[2];
    v[3] = rotate(v[3], 21) ^ v[0];
    v[2] = rotate(v[2], 32);
}

static inline void absorb(uint64_t v[4], uint64_t word)
{
    v[3] ^= word;
    mix(v);
    mix(v);
    v[0] ^= word;
}

uint64_t siphash(const siphash_key *key, uint64_t first, span rest)
{
    uint64_t low = load_le64(key->bytes);
    uint64_t high = load_le64(key->bytes + 8);
    uint64_t v[4] = {low ^ 0x736f6d6570736575u, high ^ 0x646f72616e646f6du, low ^ 0x6c7967656e657261u,
                     high ^ 0x7465646279746573u};
    uint64_t last = (uint64_t)(rest.size + sizeof first) << 56;
    size_t at = 0;

    absorb(v, first);
    for (; at + 8 <= rest.size; at += 8)
        absorb(v, load_le64(rest.data + at));
    for (; at < rest.size; at++)
        last |= (uint64_t)(uint8_t)rest.data[at] << at % 8 * 8;
    absorb(v, last);
    v[2] ^= 0xFF;
    for (int i = 0; i < 4; i++)
        mix(v);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}
