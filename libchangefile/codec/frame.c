/* Writes, parses, checks and expands frames. */
#include "codec/frame.h"

#include <xxhash.h>

enum {
    VERSION_AT = 4,
    KIND_AT = 5,
    FLAGS_AT = 6,
    SEQUENCE_AT = 8,
    LENGTH_AT = 12,
    CHECK_AT = 16,
    TERMINATOR = 0x1E, /* not in the marker, so a marker never completes a frame that was cut short */
    MASK_SIZE = 8,
    MUST_UNDERSTAND = 0xFF,
    KNOWN_FLAGS = FRAME_ZSTD | FRAME_MASKED | FRAME_SEALED | FRAME_CONTINUES | FRAME_OPEN,
    SMALLEST_COMPRESSED = 1024,
    SMALLEST_DEFERRED = 256 * 1024,
    LONG_PAYLOAD = 1024 * 1024,
    LONG_WINDOW_LOG = 23,
};

const char frame_marker[MARKER_SIZE] = {'\x89', 'P', 'G', 'R', 'E', 'P', 'A',  'C',
                                        'K',    '_', 'F', 'M', 'T', 0,   0x1A, '\xFE'};
static const char magic[4] = {'\xF5', 'C', 'H', 'G'};

const char *frame_kind_name(uint8_t kind)
{
    static const char *const names[] = {"unknown", "start", "block", "value", "more-value", "footer", "end"};

    return names[kind < LENGTH(names) ? kind : 0];
}

static bool begins_like(span bytes, const char *expected, size_t size)
{
    return bytes.size == 0 || memcmp(bytes.data, expected, bytes.size < size ? bytes.size : size) == 0;
}

static bool is_known_version(const frame *f)
{
    return f->version >= 1 && f->version <= CF_FORMAT_VERSION;
}

static bool is_supported(const frame *f)
{
    bool known_kind = f->kind >= FRAME_START && f->kind <= FRAME_END;

    return is_known_version(f) && !(f->flags & MUST_UNDERSTAND & ~KNOWN_FLAGS) &&
           (known_kind || (f->flags & FRAME_SKIPPABLE)) && f->stored.size <= FRAME_PAYLOAD_LIMIT;
}

frame_state frame_parse(span bytes, frame *f)
{
    size_t lead = bytes.size > 0 && bytes.data[0] == frame_marker[0] ? MARKER_SIZE : 0;

    f->size = lead + FRAME_HEADER_SIZE;
    f->flags = 0;
    if (lead && !begins_like(bytes, frame_marker, MARKER_SIZE))
        return FRAME_FOREIGN;
    if (bytes.size <= lead)
        return FRAME_SHORT;

    const char *header = bytes.data + lead;
    if (!begins_like((span){header, bytes.size - lead}, magic, sizeof magic))
        return lead ? FRAME_BAD_HEADER : FRAME_FOREIGN;
    if (bytes.size < f->size)
        return FRAME_SHORT;
    if (load_le32(header + CHECK_AT) != (uint32_t)XXH3_64bits(header, CHECK_AT))
        return FRAME_BAD_HEADER;

    f->version = (uint8_t)header[VERSION_AT];
    f->kind = (uint8_t)header[KIND_AT];
    f->flags = load_le16(header + FLAGS_AT);
    f->sequence = load_le32(header + SEQUENCE_AT);
    f->stored = (span){header + FRAME_HEADER_SIZE, load_le32(header + LENGTH_AT)};
    if (!is_supported(f))
        return FRAME_UNSUPPORTED;
    if ((f->kind == FRAME_START) != (lead > 0))
        return FRAME_BAD_HEADER;
    f->size += f->stored.size + FRAME_TRAILER_SIZE;
    if (bytes.size < f->size)
        return FRAME_SHORT;

    const char *trailer = f->stored.data + f->stored.size;
    f->checksum = load_le64(trailer);
    if (trailer[8] != TERMINATOR || f->checksum != XXH3_64bits(header, FRAME_HEADER_SIZE + f->stored.size))
        return FRAME_BAD_CHECKSUM;
    return FRAME_WHOLE;
}

static bool fail_too_large(unsigned long long size, cf_error *error)
{
    return fail_damaged(error, "frame claims %llu bytes, and the limit is %d", size, FRAME_PAYLOAD_LIMIT);
}

bool frame_fail(frame_state state, const frame *f, cf_error *error)
{
    static const char *const problems[] = {
        [FRAME_SHORT] = "file is cut short",
        [FRAME_FOREIGN] = "no frame starts here",
        [FRAME_BAD_HEADER] = "frame header is damaged",
        [FRAME_BAD_CHECKSUM] = "frame checksum does not match",
    };

    if (state != FRAME_UNSUPPORTED)
        return fail_damaged(error, "%s", problems[state]);
    if (!is_known_version(f))
        fail(error, CF_ERROR_REFUSED, "frame has format version %d, and this release reads up to version %d",
             f->version, CF_FORMAT_VERSION);
    else if (f->stored.size > FRAME_PAYLOAD_LIMIT)
        return fail_too_large(f->stored.size, error);
    else
        fail(error, CF_ERROR_REFUSED, "frame of kind %d with flags 0x%04x needs a newer reader", f->kind, f->flags);
    return with_hint(error, "Upgrade pgrepack_fmt to the release that wrote this file, or a later one.");
}

uint64_t frame_chain(uint64_t so_far, uint64_t checksum)
{
    char both[16];

    store_le64(both, so_far);
    store_le64(both + 8, checksum);
    return XXH3_64bits(both, sizeof both);
}

static void apply_mask(char *bytes, size_t size, const char *mask)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = (char)(bytes[i] ^ mask[i % MASK_SIZE]);
}

static bool unmask(frame_opener *opener, span *payload, cf_error *error)
{
    if (payload->size < MASK_SIZE)
        return fail_damaged(error, "masked frame lacks its mask");

    size_t size = payload->size - MASK_SIZE;
    buffer_reset(&opener->unmasked);
    buffer_append(&opener->unmasked, payload->data, size);
    if (!buffer_check(&opener->unmasked, error))
        return false;
    apply_mask(opener->unmasked.data, size, payload->data + size);
    *payload = buffer_span(&opener->unmasked);
    return true;
}

static bool expand(frame_opener *opener, span *payload, cf_error *error)
{
    unsigned long long size = ZSTD_getFrameContentSize(payload->data, payload->size);

    if (size == ZSTD_CONTENTSIZE_ERROR || size == ZSTD_CONTENTSIZE_UNKNOWN)
        return fail_damaged(error, "compressed payload does not state its size");
    if (size > FRAME_PAYLOAD_LIMIT)
        return fail_too_large(size, error);
    if (!opener->zstd)
        opener->zstd = ZSTD_createDCtx();
    buffer_reset(&opener->expanded);

    char *room = buffer_reserve(&opener->expanded, size);
    if (!opener->zstd || !room)
        return fail_memory(error);

    size_t result = ZSTD_decompressDCtx(opener->zstd, room, size, payload->data, payload->size);
    if (result != size)
        return fail_damaged(error, "could not decompress the payload: %s", ZSTD_getErrorName(result));
    *payload = (span){room, size};
    return true;
}

bool frame_open(frame_opener *opener, const frame *f, span *payload, cf_error *error)
{
    *payload = f->stored;
    return (!(f->flags & FRAME_MASKED) || unmask(opener, payload, error)) &&
           (!(f->flags & FRAME_ZSTD) || expand(opener, payload, error));
}

void frame_opener_free(frame_opener *opener)
{
    ZSTD_freeDCtx(opener->zstd);
    buffer_free(&opener->unmasked);
    buffer_free(&opener->expanded);
    opener->zstd = NULL;
}

/* Ends a zstd block at each cut, so that each column gets an entropy table of its own. False if nothing is gained. */
static bool compress(frame_writer *writer, const frame_draft *draft)
{
    size_t size = draft->payload.size;
    ZSTD_outBuffer out = {buffer_reserve(&writer->bytes, size), size, 0};
    ZSTD_inBuffer in = {draft->payload.data, 0, 0};

    if (!writer->zstd)
        writer->zstd = ZSTD_createCCtx();
    if (!writer->zstd || !out.dst)
        return false;
    ZSTD_CCtx_reset(writer->zstd, ZSTD_reset_session_and_parameters);
    ZSTD_CCtx_setParameter(writer->zstd, ZSTD_c_compressionLevel, draft->level ? draft->level : writer->level);
    if (size >= LONG_PAYLOAD)
        ZSTD_CCtx_setParameter(writer->zstd, ZSTD_c_windowLog, LONG_WINDOW_LOG);
    ZSTD_CCtx_setPledgedSrcSize(writer->zstd, size);
    for (size_t i = 0; in.size < size; i++) {
        in.size = i < draft->cut_count ? draft->cuts[i] : size;
        if (ZSTD_compressStream2(writer->zstd, &out, &in, in.size < size ? ZSTD_e_flush : ZSTD_e_end) != 0)
            return false;
    }
    writer->bytes.size += out.pos;
    return true;
}

static bool holds_marker(const char *from, const char *end)
{
    for (; (from = memchr(from, frame_marker[0], (size_t)(end - from))); from++)
        if (end - from >= MARKER_SIZE && load_le64(from) == load_le64(frame_marker) &&
            load_le64(from + 8) == load_le64(frame_marker + 8))
            return true;
    return false;
}

/* Fills in the header at `start` and adds the trailer, around the payload that ends the buffer. */
static uint64_t enclose(frame_writer *writer, size_t start, frame_kind kind, uint16_t flags)
{
    buffer *b = &writer->bytes;
    char *header = b->data + start;

    memcpy(header, magic, sizeof magic);
    header[VERSION_AT] = writer->has_objects ? 2 : 1;
    header[KIND_AT] = (char)kind;
    store_le16(header + FLAGS_AT, flags);
    store_le32(header + SEQUENCE_AT, writer->sequence);
    store_le32(header + LENGTH_AT, (uint32_t)(b->size - start - FRAME_HEADER_SIZE));
    store_le32(header + CHECK_AT, (uint32_t)XXH3_64bits(header, CHECK_AT));

    uint64_t checksum = XXH3_64bits(header, b->size - start);
    buffer_le64(b, checksum);
    buffer_char(b, TERMINATOR);
    return checksum;
}

/* Masks the payload of a finished frame, or masks it anew. The mask follows from the data, so data cannot aim at it. */
static void mask(buffer *b, size_t start, bool masked, uint64_t checksum)
{
    char key[MASK_SIZE];

    store_le64(key, checksum);
    b->size -= FRAME_TRAILER_SIZE;
    if (!masked)
        buffer_le64(b, 0);
    apply_mask(b->data + start + FRAME_HEADER_SIZE, b->size - MASK_SIZE - start - FRAME_HEADER_SIZE, key);
    apply_mask(b->data + b->size - MASK_SIZE, MASK_SIZE, key);
}

static bool begin_frame(frame_writer *writer, const frame_draft *draft, cf_error *error)
{
    buffer *b = &writer->bytes;

    if (writer->is_deferred && !frame_write_deferred(writer, error))
        return false;
    if (draft->payload.size > FRAME_PAYLOAD_LIMIT - MASK_SIZE)
        return fail(error, CF_ERROR_REFUSED, "cannot write a frame of %zu bytes", draft->payload.size);
    buffer_reset(b);
    if (draft->kind == FRAME_START) {
        writer->sequence = 0;
        writer->offset = writer->checksum = 0;
        buffer_append(b, frame_marker, MARKER_SIZE);
    }
    if (!buffer_reserve(b, FRAME_HEADER_SIZE + draft->payload.size + MASK_SIZE + FRAME_TRAILER_SIZE + 1))
        return fail_memory(error);
    b->size += FRAME_HEADER_SIZE;
    writer->draft = *draft;
    return true;
}

static void *fill_frame(void *argument)
{
    frame_writer *writer = argument;
    frame_draft *draft = &writer->draft;

    if (draft->is_stored) {
        buffer_append(&writer->bytes, draft->payload.data, draft->payload.size);
    } else if (!(draft->flags & FRAME_ZSTD) || writer->level == 0 || draft->payload.size < SMALLEST_COMPRESSED ||
               !compress(writer, draft)) {
        draft->flags &= (uint16_t)~FRAME_ZSTD;
        buffer_append(&writer->bytes, draft->payload.data, draft->payload.size);
    }
    return NULL;
}

static bool end_frame(frame_writer *writer, cf_error *error)
{
    buffer *b = &writer->bytes;
    frame_kind kind = writer->draft.kind;
    uint16_t flags = writer->draft.flags | (writer->sealed ? FRAME_SEALED : 0);
    size_t start = kind == FRAME_START ? MARKER_SIZE : 0;
    uint64_t checksum = enclose(writer, start, kind, flags);

    while (holds_marker(b->data + start, b->data + b->size)) {
        mask(b, start, flags & FRAME_MASKED, checksum);
        flags |= FRAME_MASKED;
        checksum = enclose(writer, start, kind, flags);
    }
    writer->sequence++;
    writer->offset += b->size;
    writer->checksum = frame_chain(writer->checksum, checksum);
    return writer->sink(writer->context, buffer_span(b), kind != FRAME_START && !(flags & FRAME_OPEN), error);
}

bool frame_write(frame_writer *writer, const frame_draft *draft, cf_error *error)
{
    if (!begin_frame(writer, draft, error))
        return false;
    fill_frame(writer);
    return end_frame(writer, error);
}

bool frame_write_soon(frame_writer *writer, const frame_draft *draft, buffer *payload, cf_error *error)
{
    if (!writer->helper.start || draft->payload.size < SMALLEST_DEFERRED)
        return frame_write(writer, draft, error);
    if (!begin_frame(writer, draft, error))
        return false;

    buffer spare = writer->payload;

    writer->payload = *payload;
    *payload = spare;
    writer->cuts.size = 0;
    buffer_append(&writer->cuts, draft->cuts, draft->cut_count * sizeof *draft->cuts);
    writer->draft.cuts = BUFFER_ITEMS(&writer->cuts, size_t);
    writer->is_deferred = buffer_check(&writer->cuts, error);
    if (writer->is_deferred)
        writer->helper.start(writer->helper.context, fill_frame, writer);
    return writer->is_deferred;
}

void frame_drop_deferred(frame_writer *writer)
{
    if (writer->is_deferred)
        writer->helper.join(writer->helper.context);
    writer->is_deferred = false;
}

bool frame_write_deferred(frame_writer *writer, cf_error *error)
{
    bool has_frame = writer->is_deferred;

    frame_drop_deferred(writer);
    return !has_frame || end_frame(writer, error);
}

void frame_writer_free(frame_writer *writer)
{
    frame_drop_deferred(writer);
    ZSTD_freeCCtx(writer->zstd);
    buffer_free(&writer->bytes);
    buffer_free(&writer->payload);
    buffer_free(&writer->cuts);
    writer->zstd = NULL;
}
