/* The traits that one statement sets and another takes back, such as a comment, an owner or a default. */
#ifndef SCHEMA_SETTINGS_H
#define SCHEMA_SETTINGS_H

#include "schema/ddl.h"

/* Of the object and its parts: takes back those that could be in the way of other changes. */
void settings_loosen(ddl_plan *p, object_diff *d);
/* Those that others rely on, as soon as the object is there. */
void settings_follow_early(ddl_plan *p, object_diff *d);
void settings_follow(ddl_plan *p, object_diff *d);

/* Takes them out of the draft of what has just been created. */
void settings_clear(ddl_plan *p, object_diff *d, cf_traits *traits, bool of_part);

#endif
