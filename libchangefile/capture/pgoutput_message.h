/* The messages of pgoutput's protocol, versions 1 to 4. Each is checked against its length, and trusted no further. */
#ifndef CAPTURE_PGOUTPUT_MESSAGE_H
#define CAPTURE_PGOUTPUT_MESSAGE_H

#include "base/arena.h"
#include "base/bytes.h"

#include <changefile/change.h>

enum {
    MESSAGE_BEGIN = 'B',
    MESSAGE_COMMIT = 'C',
    MESSAGE_ORIGIN = 'O',
    MESSAGE_RELATION = 'R',
    MESSAGE_TYPE = 'Y',
    MESSAGE_INSERT = 'I',
    MESSAGE_UPDATE = 'U',
    MESSAGE_DELETE = 'D',
    MESSAGE_TRUNCATE = 'T',
    MESSAGE_LOGICAL = 'M',
    MESSAGE_BLOCK_START = 'S',
    MESSAGE_BLOCK_STOP = 'E',
    MESSAGE_STREAMED_COMMIT = 'c',
    MESSAGE_STREAMED_ABORT = 'A',
};

/* What is left of a message. Reading past its end gives zeros, and shows in message_end. */
typedef struct message_cursor {
    span rest;
    char kind;
    bool is_bad;
} message_cursor;

message_cursor message_open(span message);
uint8_t message_byte(message_cursor *c);
uint16_t message_16(message_cursor *c);
uint32_t message_32(message_cursor *c);
uint64_t message_64(message_cursor *c);
const char *message_text(message_cursor *c);
span message_bytes(message_cursor *c, size_t size);
/* Fails unless all was there, and nothing is left. */
bool message_end(const message_cursor *c, cf_error *error);
bool message_fail(char kind, cf_error *error);

/* How the columns that the server sends are a table's. */
typedef struct relation_layout {
    const cf_table *table; /* NULL if its rows are not taken */
    const char *misfit;    /* why they do not give the table's rows, or NULL */
    int count;
    struct sent_column {
        int16_t place; /* in the table, or -1 */
        bool is_key;
    } columns[];
} relation_layout;

/* After the relation's OID. The caller frees it, and keeps the table alive. */
relation_layout *message_relation(message_cursor *c, const cf_table *table, cf_error *error);

typedef struct row_room {
    arena memory;
    cf_value old_row[CF_MAX_COLUMNS];
    cf_value new_row[CF_MAX_COLUMNS];
} row_room;

/* After the OID of an insert, update or delete. The rows point into the message and the room. */
bool message_rows(message_cursor *c, const relation_layout *layout, row_room *room, cf_change *change, cf_error *error);

#endif
