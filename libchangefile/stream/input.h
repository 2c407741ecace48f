/* One file, descriptor, piece of memory or callback, read by offset. */
#ifndef STREAM_INPUT_H
#define STREAM_INPUT_H

#include "codec/message.h"

#include <changefile/reader.h>

typedef struct input {
    int fd;
    bool by_path; /* the name is its path, and it is opened when it is first read */
    bool seekable;
    uint64_t base; /* where in the descriptor it starts */
    uint64_t size; /* when it was last looked at; 0 if unknown */
    span memory;
    void *owned; /* freed with the input */
    cf_read_fn read;
    void *context;

    /* What a look ahead takes from a pipe waits in a temporary file. */
    uint64_t consumed;
    int spill_fd;
    uint64_t spill_from;
    bool impatient; /* a pipe with nothing to read counts as the end for now */
    bool closed;

    /* In a spool. */
    uint64_t spool_id;
    uint64_t number;
    bool live;             /* the open file, whose end may be half written */
    uint64_t durable_size; /* of a live file: this much must be whole */

    char name[];
} input;

input *input_create(const char *name, cf_error *error);
bool input_use_fd(input *in, int fd, cf_error *error);
bool input_open(input *in, cf_error *error);

/* 0 at the end, -1 on failure. With `keep`, what comes from a pipe can be read once more. */
ssize_t input_read(input *in, uint64_t offset, void *bytes, size_t size, bool keep, cf_error *error);
void input_free(input *in);

/* Fails if a file of a spool is not the batch that its name says. `place` is from its start frame. */
bool input_check_batch(const input *in, const batch *place, cf_error *error);

/* Adds the file and offset to an error about the input's contents. */
bool input_fail_at(const input *in, uint64_t offset, cf_error *error);

#endif
