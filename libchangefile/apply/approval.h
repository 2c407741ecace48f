/* What must hold on the target before any statement of a plan is run. */
#ifndef APPLY_APPROVAL_H
#define APPLY_APPROVAL_H

#include "apply/target.h"

/* Its roles exist, and neither the code that it brings nor the code that it meets would run with borrowed rights. */
bool approve_plan(target *t, const ddl_plan *plan, cf_error *error);

/* Nobody whom we do not trust has a function or an operator on the target's search path. */
bool approve_path(target *t, cf_error *error);

/* Adds the traits that name roles to `roles`, each text once. The query then gives the quoted names that are lacking.
 */
bool approval_note_roles(const target *t, const cf_object *object, map *seen, buffer *roles, cf_error *error);
PGresult *approval_missing_roles(target *t, buffer *roles, cf_error *error);

/* The quoted names of those who must be trusted for creating the object, or NULL. */
const char *approval_authors(const cf_object *object, const object_kind *kind, bool becomes_ours, bool runs_code);

#endif
