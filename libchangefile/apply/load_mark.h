/* The row of changefile.loads by which a target is known to be half loaded, and what of it is the load's. */
#ifndef APPLY_LOAD_MARK_H
#define APPLY_LOAD_MARK_H

#include "apply/state.h"

/* Zeros are none. */
typedef struct load_mark {
    bool exists;
    uint64_t spool_id;
    bool has_rows; /* all of that spool's snapshot; and no table has been dropped or truncated since */
    map made;      /* the keys of the objects that this attempt has made */
    map claimed;   /* the OIDs of other tables, which an earlier attempt found empty and may have put rows in */
} load_mark;

/* These two are for between transactions. */
bool load_mark_read(target_state *s, load_mark *mark, cf_error *error);
bool load_mark_drop_objects(target_state *s, cf_error *error);

/* These are for the open transaction. The first adds the objects that this has made. */
bool load_mark_write(target_state *s, object_describer *describer, load_mark *mark, cf_error *error);
bool load_mark_claim(target_state *s, uint32_t table_oid, cf_error *error);
bool load_mark_remove(target_state *s, cf_error *error);

void load_mark_free(load_mark *mark);

/* From any session, under the default name. It evaluates nothing. */
bool load_mark_is_there(session *s, const cf_source *source, bool *is_there, cf_error *error);

#endif
