/* Opens both sides, and runs the parts of the check. */
#include "move/readiness.h"

#include "move/readiness_parts.h"
#include "move/sides.h"

static bool open_source(inspection *in, const cf_clone_options *options, option_list selection, cf_error *error)
{
    capture_source *source = &in->source;

    in->findings = (findings){.options = options, .encoding = source->server.identity.encoding};
    source->observer = &options->observer;
    return (source->selection.selector = selector_of_options(selection, error)) &&
           side_open(&source->server, options->source, "source", source->observer, error);
}

static void close_inspection(inspection *in)
{
    server_disconnect(&in->source.server);
    selection_free(&in->source.selection);
    target_close(&in->target);
    objects_release(&in->objects);
    buffer_free(&in->objects);
    map_free(&in->by_key, NULL);
    map_free(&in->needed, NULL);
    trust_subject_free(&in->queried);
    trust_subject_free(&in->existing);
    charset_free(&in->findings.converter);
    arena_free(&in->memory);
}

static bool inspect_target(inspection *in, const cf_apply_options *applying, cf_error *error)
{
    bool are_same;

    if (!target_open(&in->target, applying, &in->source.server.identity, error)) {
        if (error_is(error, "0A000"))
            with_hint(error, "Create the target with ENCODING '%s'.", in->source.server.identity.encoding);
        return findings_take_refusal(&in->findings, error);
    }
    return session_run(&in->target.session, SET_PLANNER("SESSION", "DEFAULT"), error) &&
           inspect_databases(in, &are_same, error) &&
           (are_same ||
            (inspect_limits(in, error) && inspect_prerequisites(in, error) && inspect_target_rights(in, error) &&
             (in->asked->is_half_loaded || inspect_target_contents(in, error)) && inspect_trust(in, error)));
}

bool readiness_check(const readiness *r, cf_error *error)
{
    const cf_clone_options *o = r->options;
    cf_apply_options applying = {.connection = o->target, .omit_owners = o->omit_owners, .observer = o->observer};
    inspection in = {.asked = r, .source.slot = r->slot};
    bool done = source_choose(&in.source, o->plugin, o->publication, r->spool, &in.memory, error) &&
                open_source(&in, o, r->selection, error) && inspect_decoding(&in, error) &&
                inspect_source_objects(&in, error) && inspect_source_tables(&in, error) &&
                inspect_target(&in, &applying, error) && inspect_uncarried(&in, NULL, error);
    int stops = in.findings.stop_count;

    close_inspection(&in);
    return done && (stops == 0 || fail(error, CF_ERROR_REFUSED, "%d %s the clone; neither side was changed", stops,
                                       stops == 1 ? "problem stops" : "problems stop"));
}

bool readiness_report_uncarried(const cf_clone_options *options, option_list selection, buffer *kinds, cf_error *error)
{
    inspection in = {0};
    bool done = open_source(&in, options, selection, error) && inspect_uncarried(&in, kinds, error);

    close_inspection(&in);
    return done;
}
