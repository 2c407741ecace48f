/* Asks a spool's writer for a snapshot, or becomes that writer for a moment. */
#include "client/task.h"
#include "spool/directory.h"
#include "spool/request.h"

#include <changefile/capture.h>

enum { POLL_MILLISECONDS = 50 };

static cf_step write_it(const cf_capture_options *options, const snapshot_request *request, cf_error *error)
{
    cf_capture_options once = {.connection = options->connection,
                               .directory = options->directory,
                               .end_now = true,
                               .observer = options->observer,
                               .trust = options->trust,
                               .jobs = options->jobs};

    /* Another writer may have come first. */
    if (!cf_capture(&once, error))
        return error->code == CF_ERROR_TEMPORARY && spool_is_locked(options->directory, ROLE_WRITER) ? CF_MORE
                                                                                                     : CF_FAILED;

    cf_step step = request_poll(request, error);

    if (step == CF_MORE)
        fail(error, CF_ERROR_TEMPORARY, "stopped before the snapshot was taken");
    return step == CF_DONE ? CF_DONE : CF_FAILED;
}

bool cf_resnapshot(const cf_capture_options *options, const char *tables, cf_error *error)
{
    snapshot_request request = {.lock = -1};
    bool is_posted = (options->directory || fail(error, CF_ERROR_USAGE, "no spool directory is named")) &&
                     task_check_jobs(options->jobs, error) &&
                     request_post(&request, options->directory, tables, &options->observer, error);
    cf_step step = is_posted ? CF_MORE : CF_FAILED;

    for (bool is_first = true; step == CF_MORE && (step = request_poll(&request, error)) == CF_MORE; is_first = false) {
        if (!spool_is_locked(options->directory, ROLE_WRITER)) {
            step = write_it(options, &request, error);
            continue;
        }
        if (is_first)
            observer_log(&options->observer, "waiting for the spool's writer to take the snapshot");
        if (!observer_sleep(&options->observer, POLL_MILLISECONDS)) {
            fail(error, CF_ERROR_TEMPORARY, "stopped waiting; a snapshot that the writer has begun goes on");
            step = CF_FAILED;
        }
    }
    request_withdraw(&request);
    return step == CF_DONE;
}
