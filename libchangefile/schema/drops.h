/* The statements that drop objects, each as soon as nothing uses it any more. */
#ifndef SCHEMA_DROPS_H
#define SCHEMA_DROPS_H

#include "schema/ddl.h"

/* Before anything is renamed or created: all that can go already, and all that must loosen its hold on rows. */
void drops_begin(ddl_plan *p);
/* Once what stays has been altered. */
void drops_finish(ddl_plan *p);

#endif
