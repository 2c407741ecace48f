/* Privileges on an object and its columns. */
#ifndef SCHEMA_GRANTS_H
#define SCHEMA_GRANTS_H

#include "schema/ddl.h"

/* Where they differ, all are revoked and granted anew, which also gives their list the source's order. */
void grants_follow(ddl_plan *p, object_diff *d);

#endif
