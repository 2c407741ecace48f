/* All that can be refused is checked before the spool changes. */
#include "capture/renew.h"

#include "capture/publication.h"
#include "capture/slot.h"

static bool is_wanted_already(const capture_source *source, const spool_writer *spool)
{
    return strcmp(spool_wanted_selection(spool_control(spool)), source->server.identity.selection) == 0;
}

/* The columns that the spool holds out are known by number, and so only in the same database. */
static bool change_selection(capture_source *source, spool_writer *spool, option_list options, bool is_reseed,
                             cf_error *error)
{
    const control *c = spool_control(spool);
    const char *own = spool_wanted_selection(c);
    const char *next = source->server.identity.selection;
    exclusion_check check = {.spool = source_is_now(&c->source, &source->server.identity) ? c : NULL,
                             .is_reseed = is_reseed,
                             .needs_tables = true};

    if (!selection_check_exclusions(check, options, &source->server.sql, error))
        return false;
    if (is_wanted_already(source, spool))
        return true;
    observer_log(source->observer, "changing the selection from %s to %s", *own ? own : "everything",
                 *next ? next : "everything");
    return spool_change_selection(spool, options, error);
}

bool renew_selection(capture_source *source, spool_writer *spool, option_list options, cf_error *error)
{
    bool has_format = spool_control(spool)->source.format >= 2 && source->newest_format >= 2;

    return is_wanted_already(source, spool) || ((has_format || heal_check_format(source, source->slot, error)) &&
                                                change_selection(source, spool, options, false, error));
}

/* Capture's own is named after its slot, and the old one stays for as long as the old slot does. */
static bool renew_publication(capture_source *source, spool_writer *spool, arena *memory, cf_error *error)
{
    session *sql = &source->server.sql;
    const char *name = publication_name_for(source->slot, memory);
    slot_state old;

    if (!name)
        return fail_memory(error);
    if (!source->owns_publication || strcmp(name, source->publication) == 0)
        return true;
    if (!slot_read(sql, spool_control(spool)->slot, &old, error) ||
        (!old.exists && !publication_drop(sql, source->publication, error)))
        return false;
    source->publication = name;
    return spool_record_publication(spool, name, true, error);
}

/* The spool's own slot is of no more use. Another's is never touched. */
static bool clear_slot(capture_source *source, spool_writer *spool, arena *memory, cf_error *error)
{
    const control *c = spool_control(spool);
    bool has_name = strcmp(source->slot, c->slot) == 0;
    slot_state slot;

    if (!slot_read_own(source, &slot, error))
        return false;
    if (slot.exists && !(has_name && source_is_now(&c->source, &source->server.identity))) {
        fail(error, CF_ERROR_REFUSED, "cannot reseed with replication slot \"%s\", which exists and is not the spool's",
             source->slot);
        return with_hint(error, "Name another slot, or drop that one if nothing needs it.");
    }
    if (!has_name)
        observer_log(source->observer,
                     "warning: replication slot \"%s\" no longer feeds the spool; if it is still there, it keeps WAL",
                     c->slot);
    return (!slot.exists || slot_drop(source, error)) && renew_publication(source, spool, memory, error) &&
           spool_record_slot(spool, source->slot, error);
}

bool renew_slot(healing *h, option_list options, arena *memory, cf_error *error)
{
    capture_source *source = h->source;
    spool_writer *spool = h->healer.spool;

    if (!spool_check_source(spool, &source->server.identity, error) && error->reason != CF_REASON_OTHER_SOURCE)
        return false;
    if (source->publication && !publication_check(source, &source->server.sql, &(bool){false}, error))
        return false;
    source->sequences.due_at = 0;
    return spool_abandon(spool, error) && change_selection(source, spool, options, true, error) &&
           clear_slot(source, spool, memory, error) && heal_reseed(h, error);
}
