/* How a position is known on a target, and whether apply has been there. */
#ifndef APPLY_KEYS_H
#define APPLY_KEYS_H

#include "client/session.h"

#include <changefile/change.h>

/* What people typed is UTF-8, and the session's encoding is the source's. ASCII suits both. */
void append_ascii(buffer *out, const char *text);
void append_unescaped(buffer *out, const char *ascii);
bool reads_as_ascii(const char *text, const char *ascii);
/* Three texts: the system identifier, the database's OID and the name. */
bool keys_make(buffer *keys, const cf_source *source, const char *name, cf_error *error);
cf_label keys_lock_number(buffer *keys, bool patch);
bool keys_find_tables(session *s, bool *has_schema, bool *has_tables, cf_error *error);

/* The holders of the advisory lock with that number. */
#define LOCKS_NUMBERED(number)                                                                                         \
    "SELECT FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 1"                                    \
    " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"                                 \
    " AND (classid::int8 << 32 | objid::int8) = " number "::int8"

#endif
