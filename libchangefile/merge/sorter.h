/* Items of bytes, sorted by key and then by arrival. Past a shared budget they spill to one temporary file. */
#ifndef MERGE_SORTER_H
#define MERGE_SORTER_H

#include "base/arena.h"
#include "base/bytes.h"

typedef struct sorter sorter;

typedef struct sort_space {
    size_t budget; /* 0 for none: nothing ever spills */
    size_t used;
    int fd;
    uint64_t file_size;
    sorter *holders; /* those with items in memory */
} sort_space;

/* Zeros, with `space` set. It must not move while it has items. */
struct sorter {
    sort_space *space;
    sorter *next_holder;
    sorter **holder_link;
    size_t used;
    uint64_t count;
    bool reading;
    size_t key_size;
    bool uneven_keys; /* their first bytes do not say all about their order */

    arena memory;
    buffer entries; /* of sort_entry */
    size_t next_entry;
    buffer runs; /* of sort_run; a heap while they are read */
};

typedef struct sort_item {
    span key;
    span payload;
} sort_item;

void sort_space_init(sort_space *space, size_t budget);
void sort_space_free(sort_space *space);

typedef struct file_extent {
    uint64_t offset;
    uint64_t size;
} file_extent;

/* Appends bytes to the file, apart from any sorter, and reads them back. */
bool sort_space_write(sort_space *space, span bytes, file_extent *extent, cf_error *error);
bool sort_space_read(const sort_space *space, file_extent extent, buffer *into, cf_error *error);

bool sorter_add(sorter *s, span key, span payload, cf_error *error);

/* The first call ends the adding. The item lives until the next call. */
cf_step sorter_next(sorter *s, sort_item *item, cf_error *error);

/* Empties it for another use, and gives its memory back. */
void sorter_clear(sorter *s);

#endif
