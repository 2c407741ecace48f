/* Sends chunks of changes, each under a savepoint, and has the change that made one fail settled alone. */
#include "apply/ordered.h"

#include "apply/settle.h"

enum { LARGEST_CHUNK = 1000 };

bool ordered_apply(ordered_run *r, size_t first, size_t end, cf_error *error)
{
    window *w = r->window;
    size_t chunk = LARGEST_CHUNK;
    size_t suspect = end; /* the entry that is known to fail */
    outcome out;

    for (size_t at = first; (r->stopped_at = at) < end;) {
        if (at == suspect) {
            if (!settle_entry(r, window_entry(w, at++), error))
                return false;
            suspect = end;
            chunk = 1;
            continue;
        }

        size_t limit = at + chunk < suspect ? at + chunk : suspect;
        attempt_start(r);
        for (size_t i = at; i < limit; i++) {
            cf_change change = entry_change(w, window_entry(w, i));

            if (settle_is_needed(r, window_entry(w, i)) ||
                !attempt_add_change(r, window_entry(w, i), &change, i, error))
                limit = suspect = i;
        }

        if (limit == at)
            continue;

        cf_step step = attempt_run(r, &out, error);
        if (step == CF_FAILED)
            return false;
        if (step == CF_DONE)
            suspect = out.failed->tag;
        else
            at = limit;
        chunk = step == CF_MORE && chunk < LARGEST_CHUNK ? chunk * 2 : chunk;
    }
    return true;
}

void ordered_free(ordered_run *r)
{
    pipeline_free(&r->requests);
    PQclear(r->answer);
    arena_free(&r->memory);
}
