/* Packs and unpacks protobuf messages, the start message among them. */
#include "codec/message.h"

#include <stdio.h>

void message_pack(buffer *out, const ProtobufCMessage *message)
{
    uint8_t *room = buffer_extend(out, protobuf_c_message_get_packed_size(message));

    if (room)
        protobuf_c_message_pack(message, room);
}

void *message_unpack(const ProtobufCMessageDescriptor *descriptor, arena *a, span bytes, cf_error *error)
{
    ProtobufCAllocator allocator = arena_protobuf_allocator(a);

    a->limit = a->size + UNPACKED_LIMIT;
    void *message = protobuf_c_message_unpack(descriptor, &allocator, bytes.size, (const uint8_t *)bytes.data);
    a->limit = 0;
    if (!message && a->failed)
        fail(error, CF_ERROR_TEMPORARY, "%s message needs more memory than there is, or is allowed",
             descriptor->short_name);
    else if (!message)
        fail_damaged(error, "%s message is malformed", descriptor->short_name);
    return message;
}

void *message_array(const ProtobufCMessageDescriptor *descriptor, arena *a, size_t count)
{
    void **pointers = arena_alloc(a, count * sizeof(void *));
    char *messages = arena_alloc(a, count * descriptor->sizeof_message);

    if (!pointers || !messages)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        pointers[i] = messages + i * descriptor->sizeof_message;
        protobuf_c_message_init(descriptor, pointers[i]);
    }
    return pointers;
}

void start_to_message(start_message *message, const cf_source *source, const batch *place)
{
    *message = (start_message){CHG__START__INIT, CHG__BATCH__INIT, CHG__BASE__INIT};
    message->start.system_identifier = source->system_identifier;
    message->start.timeline = source->timeline;
    message->start.database_oid = source->database_oid;
    message->start.database = field_of_text(source->database);
    message->start.encoding = (char *)source->encoding;
    message->start.server_version = source->server_version;
    message->start.selection = field_of_text(source->selection);
    message->start.patch = source->patch;
    message->start.from_pgoutput = source->from_pgoutput;
    message->start.format = source->format >= 2 ? 2 : 0;
    message->start.epoch = source->epoch;
    message->start.selection_version = source->selection_version;
    message->start.successor_system_identifier = source->successor_system_identifier;
    message->start.successor_database_oid = source->successor_database_oid;
    if (!place)
        return;
    message->start.batch = &message->batch;
    message->batch.spool_id = place->spool_id;
    message->batch.number = place->number;
    message->batch.previous_checksum = place->previous_checksum;
    message->batch.start_lsn = place->start_lsn;
    message->batch.stands_for = place->is_base ? &message->base : NULL;
    message->base.checksum = place->base_checksum;
    message->base.discarded = place->discarded;
    message->base.discarded_time = place->discarded_time;
}

bool start_from_message(const Chg__Start *message, arena *a, cf_source *source, batch *place, cf_error *error)
{
    const Chg__Batch *b = message->batch;
    size_t encoding_length = strspn(message->encoding, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");

    *source = (cf_source){
        .system_identifier = message->system_identifier,
        .timeline = message->timeline,
        .database_oid = message->database_oid,
        .server_version = message->server_version,
        .selection = field_text(a, message->selection),
        .patch = message->patch,
        .from_pgoutput = message->from_pgoutput,
        .format = message->format >= 2 ? 2 : 1,
        .epoch = message->epoch,
        .selection_version = message->selection_version,
        .successor_system_identifier = message->successor_system_identifier,
        .successor_database_oid = message->successor_database_oid,
    };
    if (message->encoding[encoding_length] || encoding_length >= sizeof source->encoding)
        return fail_damaged(error, "start frame names no valid encoding");
    memcpy(source->encoding, message->encoding, encoding_length);
    snprintf(source->database, sizeof source->database, "%s", field_text(a, message->database));
    *place = (batch){0};
    if (b)
        *place = (batch){b->spool_id,
                         b->number,
                         b->previous_checksum,
                         b->start_lsn,
                         b->stands_for != NULL,
                         b->stands_for && b->stands_for->discarded,
                         b->stands_for ? b->stands_for->checksum : 0,
                         b->stands_for ? b->stands_for->discarded_time : 0};
    return !a->failed || fail_memory(error);
}
