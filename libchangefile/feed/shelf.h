/* The sheets of an export, one for each table, and the batches that they have become. */
#ifndef FEED_SHELF_H
#define FEED_SHELF_H

#include "feed/sheet.h"

/* Of the next row, as a file's name begins. */
typedef struct shelf_place {
    char text[48];
} shelf_place;

/* Zeros, with the scribe set up. */
typedef struct shelf {
    scribe scribe;
    map tables; /* OID to shelved_table */
    size_t bytes;
    uint64_t round_bytes;
    buffer batches; /* of cf_export_batch */
    size_t taken;
    shelf_place retyping;
} shelf;

/* Give it every change. */
bool shelf_add(shelf *s, const cf_change *change, cf_error *error);
/* Makes batches of all, and lets none of the next continue them. */
bool shelf_end_round(shelf *s, cf_error *error);
/* False if none is ready. */
bool shelf_take(shelf *s, cf_export_batch *b);
void shelf_free(shelf *s);

#endif
