/* Packs integers into as few bits as they need, and unpacks them. */
#include "codec/sequence.h"

#include "codec/dictionary.h"

enum {
    MODE_BITS = 0x7F,
    MODE_DELTA = 0x80,
    MODE_FACTOR = 0x100, /* "step" in docs/format.md */
    MODE_DICTIONARY = -1,
    SMALLEST_CUT = 512,
    SAMPLES = 32,
};

void streams_cut(streams *s, size_t size)
{
    if (size < SMALLEST_CUT)
        return;

    size_t start = s->data.size - size;
    size_t count = BUFFER_COUNT(&s->cuts, size_t);
    if (start >= (count ? BUFFER_ITEMS(&s->cuts, size_t)[count - 1] : 0) + SMALLEST_CUT)
        BUFFER_PUSH(&s->cuts, start);
    BUFFER_PUSH(&s->cuts, s->data.size);
}

bool streams_failed(const streams *s)
{
    return s->numbers.failed || s->data.failed || s->cuts.failed || s->scratch.failed;
}

void streams_reset(streams *s)
{
    buffer_reset(&s->numbers);
    buffer_reset(&s->data);
    buffer_reset(&s->cuts);
    s->text_bytes = s->record_bytes = 0;
}

void streams_free(streams *s)
{
    buffer_free(&s->numbers);
    buffer_free(&s->data);
    buffer_free(&s->cuts);
    arena_free(&s->scratch);
}

static int bit_width(uint64_t number)
{
    return number ? 64 - __builtin_clzll(number) : 0;
}

static uint64_t distance(int64_t a, int64_t b)
{
    return a > b ? (uint64_t)a - (uint64_t)b : (uint64_t)b - (uint64_t)a;
}

/* The last plane holds what is left of the bits, in fields of 1, 2, 4 or 8. */
static int field_width(int bits)
{
    return bits > 4 ? 8 : bits == 3 ? 4 : bits;
}

static size_t plane_size(size_t count, int width)
{
    return (count * (size_t)width + 7) / 8;
}

typedef struct range {
    int64_t least;
    uint64_t spread;
} range;

VECTORIZED static range measure(const int64_t *values, size_t count)
{
    int64_t least = values[0];
    int64_t most = values[0];

    for (size_t i = 1; i < count; i++) {
        least = values[i] < least ? values[i] : least;
        most = values[i] > most ? values[i] : most;
    }
    return (range){least, distance(most, least)};
}

/* Whether neighbours are much closer than values that are far apart. */
static bool prefers_delta(const int64_t *values, size_t count)
{
    size_t half = count / 2;
    size_t stride = half / SAMPLES | 1;
    int saved_bits = 0;

    for (size_t i = 0; i + 1 < half; i += stride)
        saved_bits +=
            bit_width(distance(values[i], values[i + half])) - bit_width(distance(values[i], values[i + 1])) - 1;
    return saved_bits > 0;
}

VECTORIZED static void take_differences(int64_t *values, size_t count)
{
    for (size_t i = 0; i + 1 < count; i++)
        values[i] = (int64_t)((uint64_t)values[i + 1] - (uint64_t)values[i]);
}

static uint64_t common_factor(const int64_t *values, size_t count, int64_t least)
{
    uint64_t factor = 0;

    for (size_t i = 0; i < count && factor != 1; i++) {
        for (uint64_t other = distance(values[i], least); other != 0;) {
            uint64_t rest = factor % other;

            factor = other;
            other = rest;
        }
    }
    return factor;
}

VECTORIZED static void extract_plane(uint8_t *restrict plane, const int64_t *restrict values, size_t count,
                                     int64_t base, int shift)
{
    for (size_t i = 0; i < count; i++)
        plane[i] = (uint8_t)(((uint64_t)values[i] - (uint64_t)base) >> shift);
}

/* Halves the plane until each byte is full of fields. */
VECTORIZED static void narrow_plane(uint8_t *plane, size_t count, int width)
{
    for (; width < 8; width *= 2, count = (count + 1) / 2) {
        plane[count] = 0;
        for (size_t i = 0; i < (count + 1) / 2; i++)
            plane[i] = (uint8_t)(plane[2 * i] | plane[2 * i + 1] << width);
    }
}

/* All lowest bytes, then all second bytes, and so on: each plane compresses by its own statistics. */
static void write_planes(streams *s, const int64_t *values, size_t count, int64_t base, int bits)
{
    for (int shift = 0; shift < bits; shift += 8) {
        int width = field_width(bits - shift);
        uint8_t *plane = (uint8_t *)buffer_reserve(&s->data, count + 1);

        if (!plane)
            return;
        extract_plane(plane, values, count, base, shift);
        narrow_plane(plane, count, width);
        s->data.size += plane_size(count, width);
        streams_cut(s, plane_size(count, width));
    }
}

static void encode_plain(streams *s, int64_t *values, size_t count, range r, bool delta)
{
    int64_t first = values[0];

    if (delta) {
        take_differences(values, count--);
        r = measure(values, count);
    }

    uint64_t factor = r.spread > UINT8_MAX && count > 4 ? common_factor(values, count, r.least) : 1;
    int bits = bit_width(r.spread / factor);
    streams_number(s, bits | (delta ? MODE_DELTA : 0) | (factor > 1 ? MODE_FACTOR : 0));
    streams_number(s, r.least);
    if (factor > 1) {
        streams_number(s, (int64_t)factor);
        for (size_t i = 0; i < count; i++)
            values[i] = (int64_t)(distance(values[i], r.least) / factor);
    }
    if (delta)
        streams_number(s, first);
    write_planes(s, values, count, factor > 1 ? 0 : r.least, bits);
}

static void encode(streams *s, int64_t *values, size_t count, bool may_use_dictionary)
{
    if (count <= 1) {
        buffer_append(&s->numbers, values, count * sizeof *values);
        return;
    }

    range r = measure(values, count);
    int bits = bit_width(r.spread);
    bool delta = bits > 2 && prefers_delta(values, count);
    dictionary d;

    if (may_use_dictionary && !delta && bits > 12 && dictionary_build(&d, values, count, NULL, &s->scratch) &&
        d.count * (size_t)bits + count * (size_t)(bit_width(d.count) + 1) < count * (size_t)bits) {
        streams_number(s, MODE_DICTIONARY);
        streams_number(s, (int64_t)d.count);
        encode(s, d.entries, d.count, false);
        encode(s, d.indexes, count, false);
    } else {
        encode_plain(s, values, count, r, delta);
    }
}

void sequence_encode(streams *s, int64_t *values, size_t count)
{
    encode(s, values, count, true);
}

VECTORIZED void sequence_encode_bytes(streams *s, const uint8_t *values, size_t count)
{
    uint8_t *restrict plane = (uint8_t *)buffer_reserve(&s->data, count + 1);
    uint8_t least = UINT8_MAX;
    uint8_t most = 0;
    uint8_t between = 0;

    if (!plane)
        return;
    for (size_t i = 0; i < count; i++) {
        least = values[i] < least ? values[i] : least;
        most = values[i] > most ? values[i] : most;
    }
    for (size_t i = 0; i < count; i++)
        between |= (values[i] != least) & (values[i] != most);

    /* Mostly there are two, NULL and one other, and then a bit for each is enough. */
    int bits = between ? bit_width((uint64_t)(most - least)) : 1;
    streams_number(s, between ? bits : bits | MODE_FACTOR);
    streams_number(s, least);
    if (!between)
        streams_number(s, most - least);
    for (size_t i = 0; i < count; i++)
        plane[i] = between ? (uint8_t)(values[i] - least) : values[i] != least;
    narrow_plane(plane, count, field_width(bits));
    s->data.size += plane_size(count, field_width(bits));
    streams_cut(s, plane_size(count, field_width(bits)));
}

VECTORIZED static void add_plane(uint64_t *restrict values, const uint8_t *restrict plane, size_t count, int shift,
                                 int width)
{
    if (width == 8) {
        for (size_t i = 0; i < count; i++)
            values[i] += (uint64_t)plane[i] << shift;
        return;
    }
    for (size_t i = 0, bit = 0; i < count; i++, bit += (size_t)width)
        values[i] += (uint64_t)(plane[bit / 8] >> bit % 8 & ((1 << width) - 1)) << shift;
}

static bool decode_plain(cursor *c, int64_t mode, uint64_t *values, size_t count)
{
    int bits = (int)(mode & MODE_BITS);
    bool delta = mode & MODE_DELTA;
    int64_t base;
    int64_t factor = 1;

    if ((mode & ~(int64_t)(MODE_BITS | MODE_DELTA | MODE_FACTOR)) || bits > 64 || !cursor_number(c, &base) ||
        ((mode & MODE_FACTOR) && !cursor_number(c, &factor)) || (delta && !cursor_number(c, (int64_t *)values)))
        return false;
    values += delta;
    count -= delta;
    for (size_t i = 0; i < count; i++)
        values[i] = factor == 1 ? (uint64_t)base : 0;
    for (int shift = 0; shift < bits; shift += 8) {
        int width = field_width(bits - shift);
        const char *plane = cursor_take(c, plane_size(count, width));

        if (!plane)
            return false;
        add_plane(values, (const uint8_t *)plane, count, shift, width);
    }
    for (size_t i = 0; factor != 1 && i < count; i++)
        values[i] = (uint64_t)base + values[i] * (uint64_t)factor;
    if (delta) {
        uint64_t sum = *(values - 1);

        for (size_t i = 0; i < count; i++)
            values[i] = sum += values[i];
    }
    return true;
}

static bool decode_without_dictionary(cursor *c, int64_t *values, size_t count)
{
    int64_t mode;

    if (count == 1)
        return cursor_number(c, values);
    return cursor_number(c, &mode) && decode_plain(c, mode, (uint64_t *)values, count);
}

static bool look_up(const int64_t *entries, size_t entry_count, int64_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if ((uint64_t)values[i] >= entry_count)
            return false;
        values[i] = entries[values[i]];
    }
    return true;
}

bool sequence_decode_indexes(cursor *c, const int64_t *entries, size_t entry_count, int64_t *values, size_t count)
{
    return sequence_decode(c, values, count) && look_up(entries, entry_count, values, count);
}

bool sequence_decode_many(cursor *c, int64_t *values, size_t count)
{
    int64_t mode;
    int64_t entry_count;

    if (!cursor_number(c, &mode))
        return false;
    if (mode != MODE_DICTIONARY)
        return decode_plain(c, mode, (uint64_t *)values, count);
    if (!cursor_number(c, &entry_count) || entry_count < 1 || (uint64_t)entry_count > count)
        return false;

    int64_t *entries = arena_alloc(c->scratch, (size_t)entry_count * sizeof *entries);
    return entries && decode_without_dictionary(c, entries, (size_t)entry_count) &&
           decode_without_dictionary(c, values, count) && look_up(entries, (size_t)entry_count, values, count);
}
