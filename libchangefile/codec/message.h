/* Between protobuf messages and the library's own types. */
#ifndef CODEC_MESSAGE_H
#define CODEC_MESSAGE_H

#include "base/arena.h"
#include "base/bytes.h"
#include "codec/change.h"

#include "repack_change.pb-c.h"

/* What one message may take when it is unpacked. Our writer stays far below it. */
#define UNPACKED_LIMIT ((size_t)160 * 1024 * 1024)

static inline ProtobufCBinaryData field_of(span bytes)
{
    return (ProtobufCBinaryData){bytes.size, (uint8_t *)bytes.data};
}

static inline ProtobufCBinaryData field_of_text(const char *text)
{
    return field_of(span_of(text ? text : ""));
}

static inline span field_span(ProtobufCBinaryData field)
{
    return (span){field.len ? (const char *)field.data : "", field.len};
}

static inline const char *field_text(arena *a, ProtobufCBinaryData field)
{
    return arena_text(a, field.data, field.len);
}

void message_pack(buffer *out, const ProtobufCMessage *message);
void *message_unpack(const ProtobufCMessageDescriptor *descriptor, arena *a, span bytes, cf_error *error);

/* `count` initialised messages, as the array of pointers that a repeated field wants; or NULL. */
void *message_array(const ProtobufCMessageDescriptor *descriptor, arena *a, size_t count);

/* A file's place in its spool; number 0 if it is in none. */
typedef struct batch {
    uint64_t spool_id;
    uint64_t number;
    uint64_t previous_checksum;
    cf_lsn start_lsn;
    bool is_base;
    bool discarded;
    uint64_t base_checksum;
    cf_time discarded_time;
} batch;

/* The messages that a start frame is made of. They point into the source and into each other. */
typedef struct start_message {
    Chg__Start start;
    Chg__Batch batch;
    Chg__Base base;
} start_message;

void start_to_message(start_message *message, const cf_source *source, const batch *place);

/* The source's selection goes into the arena. */
bool start_from_message(const Chg__Start *message, arena *a, cf_source *source, batch *place, cf_error *error);

#endif
