/* A side is opened as capture opens its source. */
#include "move/sides.h"

#include "move/clone_record.h"
#include "spool/control.h"

#include <stdio.h>
#include <xxhash.h>

bool side_open(source_server *side, const char *connection, const char *role, const cf_observer *observer,
               cf_error *error)
{
    cf_time now;

    side->address = (endpoint){connection, role, observer, 0};
    return server_open_sql(side, error) && server_identify(side, &now, error);
}

bool sides_check_spool(const char *directory, const source_server *source, const source_server *target,
                       bool *omit_owners, cf_error *error)
{
    control spool = {0};
    clone_record record;
    bool done = control_read(directory, &spool, error) && clone_record_read(directory, &record, error);

    if (done && spool.ready && !source_is_now(&spool.source, &source->identity))
        done = fail(error, CF_ERROR_REFUSED, "spool \"%s\" is of %s", directory,
                    source_is_now(&spool.source, &target->identity) ? "the target: the two sides are swapped"
                                                                    : "another database than the source");
    control_free(&spool);
    *omit_owners |= done && record.omit_owners;
    return done && clone_check_target(directory, &record, &target->identity, error);
}

cf_label side_slot_name(const char *purpose, const source_server *fed)
{
    uint64_t identity[] = {fed->identity.system_identifier, fed->identity.database_oid};
    cf_label name;

    snprintf(name.text, sizeof name.text, "%s_%08x", purpose, (uint32_t)XXH3_64bits(identity, sizeof identity));
    return name;
}
