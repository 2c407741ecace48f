/* The statements that give objects and their parts the source's names. */
#ifndef SCHEMA_NAMES_H
#define SCHEMA_NAMES_H

#include "schema/ddl.h"

/* Sets the plan's `renames` and `moves_types`, before anything is planned. */
void names_survey(ddl_plan *p);

/* What has a name that another needs is put aside first. Schemas are created here, since they are places. */
void names_follow(ddl_plan *p);

#endif
