/* The row of changefile.loads by which a target is known to be half loaded, and the objects that this has made. */
#ifndef APPLY_LOAD_MARK_H
#define APPLY_LOAD_MARK_H

#include "apply/state.h"

typedef struct load_mark {
    bool exists;
    uint64_t spool_id;
    bool has_rows; /* all of that spool's snapshot */
} load_mark;

/* These two are for between transactions. */
bool load_mark_read(target_state *s, load_mark *mark, cf_error *error);
bool load_mark_drop_objects(target_state *s, cf_error *error);

/* These are for the open transaction. The first adds the objects that this has made. */
bool load_mark_write(target_state *s, object_describer *describer, load_mark mark, cf_error *error);
bool load_mark_remove(target_state *s, cf_error *error);

/* From any session, under the default name. It evaluates nothing. */
bool load_mark_is_there(session *s, const cf_source *source, bool *is_there, cf_error *error);

#endif
