/* A side is opened as capture opens its source. */
#include "move/sides.h"

#include <stdio.h>
#include <xxhash.h>

bool side_open(source_server *side, const char *connection, const char *role, const cf_observer *observer,
               cf_error *error)
{
    cf_time now;

    side->address = (endpoint){connection, role, observer, 0};
    return server_open_sql(side, error) && server_identify(side, &now, error);
}

cf_label side_slot_name(const char *purpose, const source_server *fed)
{
    uint64_t identity[] = {fed->identity.system_identifier, fed->identity.database_oid};
    cf_label name;

    snprintf(name.text, sizeof name.text, "%s_%08x", purpose, (uint32_t)XXH3_64bits(identity, sizeof identity));
    return name;
}
