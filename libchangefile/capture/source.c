/* Which plugin capture reads from. */
#include "capture/source.h"

#include "capture/publication.h"

#include <strings.h>

static bool fail_other_source(const capture_source *source, cf_error *error)
{
    if (source->publication)
        fail(error, CF_ERROR_REFUSED, "the spool is fed by pgoutput, through publication \"%s\"", source->publication);
    else
        fail(error, CF_ERROR_REFUSED, "the spool is fed by plugin %s", source->type->plugin);
    return with_hint(error,
                     "Name no plugin or publication to go on with it, or start a new spool in another directory.");
}

bool source_choose(capture_source *source, const char *plugin, const char *publication, const control *spool,
                   arena *memory, cf_error *error)
{
    bool wants_pgoutput = plugin && strcasecmp(plugin, pgoutput_source.plugin) == 0;

    if (plugin && !wants_pgoutput && strcasecmp(plugin, own_plugin_source.plugin) != 0)
        return fail(error, CF_ERROR_USAGE, "unknown plugin \"%s\": there are %s and %s", plugin,
                    own_plugin_source.plugin, pgoutput_source.plugin);
    if (spool->ready || (!plugin && !publication)) {
        source->publication = control_has_pgoutput(spool) ? arena_string(memory, spool->publication) : NULL;
        source->owns_publication = spool->owns_publication;
    } else if (wants_pgoutput) {
        source->publication = publication ? publication : publication_name_for(source->slot, memory);
        source->owns_publication = !publication;
    } else if (publication) {
        return fail(error, CF_ERROR_USAGE, "a publication is only for plugin pgoutput");
    }
    source->type = source_type_for(source->publication);
    source->server.identity.from_pgoutput = source->publication != NULL;
    if ((plugin && wants_pgoutput != (source->publication != NULL)) ||
        (publication && (!source->publication || strcmp(publication, source->publication) != 0)))
        return fail_other_source(source, error);
    return !memory->failed || fail_memory(error);
}
