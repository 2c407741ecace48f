/* The parts of the check, and what they share. Each is false only if it could not look. */
#ifndef MOVE_READINESS_PARTS_H
#define MOVE_READINESS_PARTS_H

#include "apply/target.h"
#include "capture/source.h"
#include "client/trust.h"
#include "codec/object.h"
#include "move/readiness.h"
#include "move/readiness_findings.h"

typedef struct inspection {
    const readiness *asked;
    findings findings;
    capture_source source;
    target target; /* as apply opens it, and so in the source's encoding */

    /* The source's objects, as a snapshot would have them. */
    buffer objects; /* of const cf_object * */
    map by_key;
    map needed; /* a key to one of the objects that need it, extensions aside */

    size_t source_locks; /* that one transaction takes */
    size_t target_locks;
    trust_subject queried;  /* the source's tables that plain COPY cannot read */
    trust_subject existing; /* the source's tables that the target has already */
    arena memory;
} inspection;

// NOLINTBEGIN(bugprone-macro-parentheses): it declares a variable
#define EACH_OBJECT(o, in)                                                                                             \
    for (const cf_object **o##_at = BUFFER_ITEMS(&(in)->objects, const cf_object *), *o;                               \
         o##_at < BUFFER_ITEMS(&(in)->objects, const cf_object *) + BUFFER_COUNT(&(in)->objects, cf_object *) &&       \
         (o = *o##_at);                                                                                                \
         o##_at++)
// NOLINTEND(bugprone-macro-parentheses)

/* SQL: it is no part of an extension, or of another object. */
#define STANDS_ALONE(catalog, oid)                                                                                     \
    "NOT EXISTS (SELECT FROM pg_depend WHERE classid = " catalog " AND objid = " oid                                   \
    " AND objsubid = 0 AND deptype IN ('e', 'i') OFFSET 0)"

bool inspect_decoding(inspection *in, cf_error *error);
/* Fills in the objects, which all that follow need. */
bool inspect_source_objects(inspection *in, cf_error *error);
bool inspect_source_tables(inspection *in, cf_error *error);
bool inspect_databases(inspection *in, bool *are_same, cf_error *error);
bool inspect_limits(inspection *in, cf_error *error);
bool inspect_prerequisites(inspection *in, cf_error *error);
bool inspect_target_rights(inspection *in, cf_error *error);
bool inspect_target_contents(inspection *in, cf_error *error);
bool inspect_trust(inspection *in, cf_error *error); /* after the tables and the contents */

/* These need only the source's session and its selector. */
bool inspect_uncarried(inspection *in, buffer *kinds, cf_error *error); /* `kinds` is NULL before a clone */
/* Rows of the catalog, the OID, and the kind with the name, of each object of a kind that is only named. */
PGresult *list_named_only(session *s, cf_error *error);

static inline object_key key_in_row(const PGresult *result, int row)
{
    return key_of((uint32_t)field_number(result, row, 0), (uint32_t)field_number(result, row, 1));
}

#endif
