/* A run of bytes in compressed frames, kept in the slot's directory until its transaction ends. */
#ifndef PLUGIN_STAGE_FILE_H
#define PLUGIN_STAGE_FILE_H

#include "compat.h"

#include "codec/frame.h"

/* Zeros and an xid are an empty one. */
typedef struct stage_file {
    TransactionId xid;
    uint32 frames;
    uint64 size;
} stage_file;

/* Writes to one file at a time, or reads one. It holds no descriptor between calls. */
typedef struct stage_channel {
    stage_file *file;
    buffer unwritten;
    frame_writer writer;

    uint64 read_offset;
    uint32 read_frames;
    span unread;
    buffer stored;
    frame_opener opener;
} stage_channel;

/* It lives as long as the current memory context. */
stage_channel *stage_channel_create(void);

/* Writing then goes on at the file's end, and reading starts at its beginning. */
void stage_select(stage_channel *c, stage_file *file);
void stage_write(stage_channel *c, const void *bytes, size_t size);
void stage_flush(stage_channel *c);

bool stage_has_more(const stage_channel *c);
void stage_read(stage_channel *c, void *into, size_t size);

void stage_remove(const stage_file *file);

#endif
