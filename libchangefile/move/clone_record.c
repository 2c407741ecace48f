/* Two small files: a line of words for the clone, and an empty one for the cutover. */
#include "move/clone_record.h"

#include "spool/directory.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define NO_OWNER_WORD " no-owner"

static bool write_durably(spool_path path, const char *text, const file_access *access, cf_error *error)
{
    file_draft draft;
    bool done = draft_open(&draft, path.text, access, error) &&
                file_write(draft.fd, text, strlen(text), path.text, error) && file_sync(draft.fd, path.text, error) &&
                draft_replace(&draft, path.text, error) && file_sync_parent(path.text, error);

    draft_close(&draft);
    return done;
}

bool clone_record_read(const char *directory, clone_record *record, cf_error *error)
{
    spool_path path = spool_file(directory, CLONE_FILE);
    char line[sizeof record->target.text] = "";
    bool missing;
    int fd = file_open_regular(path.text, O_RDONLY, &missing, error);
    bool done = fd >= 0 ? file_read_at(fd, line, sizeof line - 1, 0, path.text, error) >= 0 : missing;

    *record = (clone_record){.exists = fd >= 0, .omit_owners = strstr(line, NO_OWNER_WORD) != NULL};
    memcpy(record->target.text, line, strcspn(line, " \n"));
    file_close(&fd);
    return done;
}

bool clone_record_write(const char *directory, const clone_record *record, const file_access *access, cf_error *error)
{
    char line[sizeof record->target.text + sizeof NO_OWNER_WORD];

    snprintf(line, sizeof line, "%s%s\n", record->target.text, record->omit_owners ? NO_OWNER_WORD : "");
    return write_durably(spool_file(directory, CLONE_FILE), line, access, error);
}

cf_label clone_target_label(const cf_source *target)
{
    cf_label label;

    snprintf(label.text, sizeof label.text, "%" PRIu64 "/%" PRIu32, target->system_identifier, target->database_oid);
    return label;
}

bool clone_check_target(const char *directory, const clone_record *record, const cf_source *target, cf_error *error)
{
    if (!record->target.text[0] || strcmp(record->target.text, clone_target_label(target).text) == 0)
        return true;
    fail(error, CF_ERROR_REFUSED, "spool \"%s\" is that of a clone into another database than the target", directory);
    return with_hint(error, "Give the target that it was cloned into. A new target needs a new directory.");
}

bool cutover_record(const char *directory, const file_access *access, cf_error *error)
{
    return write_durably(spool_file(directory, CUTOVER_FILE), "", access, error);
}

bool cutover_is_recorded(const char *directory)
{
    return access(spool_file(directory, CUTOVER_FILE).text, F_OK) == 0;
}

bool fail_cut_over(const char *directory, const char *consequence, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED, "spool \"%s\" has been cut over, %s", directory, consequence);
    return with_hint(error, "If the application has never written to the target, remove \"%s\" and run this again.",
                     spool_file(directory, CUTOVER_FILE).text);
}
