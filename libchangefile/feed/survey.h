/* All the columns that a table has had, since a stream has one schema. */
#ifndef FEED_SURVEY_H
#define FEED_SURVEY_H

#include "feed/sheet.h"
#include "feed/source.h"

/* Zeros are an empty one. */
typedef struct survey {
    buffer fields;                     /* of sheet_field */
    map versions;                      /* by table_version, to a pointer to the cf_table */
    map tables;                        /* by epoch and OID, to surveyed_table */
    map family;                        /* the OIDs of the table, its ancestors and its partitions */
    const struct surveyed_table *last; /* whose columns were bound to fields; NULL if the reader took no table */
    size_t leaf_count;                 /* of the versions that can have rows */
    position end;

    cf_reader *reader;
    buffer sightings; /* the versions in the open transaction, whose columns have no fields yet */
    const cf_table *last_seen;
    cf_error failure;
} survey;

/* Reads to the end, and decodes no row. Fails if the reader takes more than one table with its partitions. */
bool survey_read(survey *s, cf_reader *reader, cf_error *error);
/* Fills in one for each field. */
bool survey_find_sources(const survey *s, const cf_change *change, field_source *sources, cf_error *error);
void survey_free(survey *s);

#endif
