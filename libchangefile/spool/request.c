/* The file has eight bytes that identify the request, and then the names. */
#include "spool/request.h"

#include "spool/access.h"
#include "spool/reading.h"

#include <fcntl.h>
#include <sys/random.h>

enum { LONGEST_REQUEST = 1024 * 1024 };

static bool check_request(const char *directory, const char *tables, cf_error *error)
{
    cf_selector *s = cf_selector_create(error);
    control c = {0};
    bool done = s && (!tables || cf_selector_add(s, CF_TABLES, tables, error)) && control_read(directory, &c, error) &&
                (c.exists || fail_not_a_spool(directory, error));

    if (done && !c.ready)
        done = fail(error, CF_ERROR_TEMPORARY, "spool \"%s\" is not ready: its start has not finished", directory);
    else if (done && !tables && c.ledger.stale.count == 0 && !c.selection_is_changing)
        done = fail(error, CF_ERROR_USAGE, "no table is named, and spool \"%s\" has none that is stale", directory);
    else if (done && tables && strlen(tables) > LONGEST_REQUEST)
        done = fail(error, CF_ERROR_USAGE, "the list of tables is longer than %d bytes", LONGEST_REQUEST);
    cf_selector_free(s);
    control_free(&c);
    return done;
}

static bool write_request(const snapshot_request *r, const char *tables, const file_access *access, cf_error *error)
{
    spool_path path = spool_file(r->directory, REQUEST_FILE);
    file_draft draft;
    bool done =
        draft_open(&draft, path.text, access, error) && file_write(draft.fd, &r->id, sizeof r->id, path.text, error) &&
        file_write(draft.fd, tables, strlen(tables), path.text, error) && draft_replace(&draft, path.text, error);

    draft_close(&draft);
    return done;
}

bool request_post(snapshot_request *r, const char *directory, const char *tables, const cf_observer *observer,
                  cf_error *error)
{
    file_access access;

    *r = (snapshot_request){.directory = directory, .lock = -1};
    if (getrandom(&r->id, sizeof r->id, 0) < 0)
        return fail_errno(error, "could not get random bytes");
    r->id |= 1;
    return check_request(directory, tables, error) && access_find(directory, &access, error) &&
           access_check(directory, &access, error) &&
           (r->lock = spool_lock(directory, ROLE_REQUESTER, &access, observer, error)) >= 0 &&
           write_request(r, tables ? tables : "", &access, error);
}

cf_step request_poll(const snapshot_request *r, cf_error *error)
{
    control c = {0};
    cf_step step = !control_read(r->directory, &c, error) ? CF_FAILED : c.answered_request == r->id ? CF_DONE : CF_MORE;

    if (step == CF_DONE && c.request_problem.code) {
        problem_to_error(&c.request_problem, error);
        step = CF_FAILED;
    }
    control_free(&c);
    return step;
}

void request_withdraw(snapshot_request *r)
{
    cf_error ignored;

    if (r->lock >= 0)
        file_remove(spool_file(r->directory, REQUEST_FILE).text, &ignored);
    file_close(&r->lock);
}

bool request_read(const char *directory, uint64_t *id, buffer *tables, cf_error *error)
{
    spool_path path = spool_file(directory, REQUEST_FILE);
    struct stat status;
    bool missing;
    int fd = file_open_regular(path.text, O_RDONLY, &missing, error);

    *id = 0;
    buffer_reset(tables);
    if (fd < 0)
        return missing;

    bool is_valid = fstat(fd, &status) == 0 && (size_t)status.st_size - sizeof *id <= LONGEST_REQUEST;
    size_t size = is_valid ? (size_t)status.st_size - sizeof *id : 0;
    char *names = buffer_extend(tables, size);
    bool done =
        !is_valid || (buffer_check(tables, error) && file_read_at(fd, id, sizeof *id, 0, path.text, error) >= 0 &&
                      file_read_at(fd, names, size, sizeof *id, path.text, error) >= 0);

    file_close(&fd);
    return done;
}
