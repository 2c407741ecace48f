/*
 * The one differ: from the states of some objects to the statements that give a target the source's. It asks nothing
 * of the target, and so serves apply, its check, its hints and scripts alike.
 */
#ifndef SCHEMA_DIFFER_H
#define SCHEMA_DIFFER_H

#include "schema/ddl.h"

/* The plan must be empty. Afterwards each entry's `actual` is what the statements make of it. */
bool differ_plan(ddl_plan *p, cf_error *error);

#endif
