/*
 * The pull iterator over change files. It hands out each committed transaction once, in commit order, and no part of
 * one that never commits.
 */
#ifndef CHANGEFILE_READER_H
#define CHANGEFILE_READER_H

#include <changefile/selector.h>

#include <sys/types.h>

typedef struct cf_reader cf_reader;

/* As read(2): the number of bytes, 0 at the end, or -1 with errno set. */
typedef ssize_t (*cf_read_fn)(void *context, void *bytes, size_t size);

/* Asked once for each version of a table, before any of its rows is decoded. False leaves out its changes. */
typedef bool (*cf_filter_fn)(void *context, const cf_table *table);

/* `selector` may be NULL. It must outlive the reader, which notes in it what matched. */
CF_API cf_reader *cf_reader_create(cf_selector *selector, cf_error *error);
CF_API void cf_reader_set_filter(cf_reader *reader, cf_filter_fn filter, void *context);

/* Call this before adding inputs if you will wait for more. An empty file or an unfinished spool is then no error. */
CF_API void cf_reader_follow(cf_reader *reader);

/* Hands out CF_OBJECT and CF_SEQUENCE too, which only format 2 has. Call it before reading. */
CF_API void cf_reader_want_objects(cf_reader *reader);
CF_API void cf_reader_close(cf_reader *reader);

/*
 * Inputs are read in the order in which they were added, and more may be added after CF_DONE. `name` is for error
 * messages. The descriptor, the memory and the context stay yours, and must last until the reader is closed.
 */
CF_API bool cf_reader_add_path(cf_reader *reader, const char *path, cf_error *error); /* a file or a spool */
CF_API bool cf_reader_add_fd(cf_reader *reader, int fd, const char *name, cf_error *error);
CF_API bool cf_reader_add_memory(cf_reader *reader, const void *bytes, size_t size, const char *name, cf_error *error);
CF_API bool cf_reader_add_callback(cf_reader *reader, cf_read_fn read, void *context, const char *name,
                                   cf_error *error);

/*
 * Steps to the next change. It and all that it points to live until the next call; cf_table_retain keeps a table
 * longer. Transactions with no selected change are left out.
 */
CF_API cf_step cf_reader_next(cf_reader *reader, const cf_change **change, cf_error *error);

/*
 * After CF_DONE: waits a few milliseconds and looks for more in the last input, a spool or a growing file. Call
 * cf_reader_next again after CF_MORE. Returns CF_DONE if nothing more can come, because the selector's end is reached
 * or the input is a pipe that has closed.
 */
CF_API cf_step cf_reader_wait(cf_reader *reader, cf_error *error);

/* What the reader has met so far. None of it is damage. */
typedef struct cf_reader_counts {
    uint64_t files;
    uint64_t bytes;       /* passed, whether read or skipped */
    uint64_t total_bytes; /* of the inputs whose size is known */
    uint64_t frames;      /* read and checked */
    uint64_t torn_frames; /* cut short by a kill */
    uint64_t repeated_transactions;
    uint64_t unfinished_transactions;
    uint64_t pruned_batches;
} cf_reader_counts;

CF_API cf_reader_counts cf_reader_count(const cf_reader *reader);

/* One frame, for debugging. */
typedef struct cf_frame {
    const char *file;
    uint64_t offset;
    uint32_t sequence;
    const char *kind;
    char flags[64]; /* names, comma-separated */
    uint32_t stored_size;
    uint64_t payload_size; /* after decompression */
    uint64_t checksum;
} cf_frame;

/* Steps through frames instead of changes. Use one or the other on a reader. Its strings live until the next call. */
CF_API cf_step cf_reader_next_frame(cf_reader *reader, cf_frame *frame, cf_error *error);

#endif
