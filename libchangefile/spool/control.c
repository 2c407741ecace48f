/* The control file's bytes. */
#include "spool/control.h"

#include "codec/frame.h"
#include "spool/directory.h"

#include <fcntl.h>
#include <stdio.h>
#include <xxhash.h>

/* The magic, which ends in the format version; the message; and a checksum of both. */
enum { CONTROL_VERSION = 1 };

static const char magic[8] = {'C', 'H', 'G', 'C', 'T', 'R', 'L', CONTROL_VERSION};

enum { CHECKSUM_SIZE = 8 };

/* Those that the struct and the message have alike. */
#define COPY_PLAIN_FIELDS(to, from)                                                                                    \
    ((to)->ready = (from)->ready, (to)->snapshot = (from)->snapshot, (to)->complete_lsn = (from)->complete_lsn,        \
     (to)->complete_time = (from)->complete_time, (to)->sealed_number = (from)->sealed_number,                         \
     (to)->durable_size = (from)->durable_size, (to)->handed_number = (from)->handed_number,                           \
     (to)->sealed_lsn = (from)->sealed_lsn, (to)->worker_role = (from)->worker_role,                                   \
     (to)->worker_wanted = (from)->worker_wanted, (to)->has_command = (from)->has_command,                             \
     (to)->command_status = (from)->command_status, (to)->command_failing_since = (from)->command_failing_since,       \
     (to)->sample_digest = (from)->sample_digest, (to)->selection_is_changing = (from)->selection_is_changing,         \
     (to)->selection_changed_lsn = (from)->selection_changed_lsn, (to)->answered_request = (from)->answered_request,   \
     (to)->witness_lsn = (from)->witness_lsn, (to)->witness_time = (from)->witness_time,                               \
     (to)->owns_publication = (from)->owns_publication, (to)->schema_is_behind = (from)->schema_is_behind,             \
     (to)->schema_lsn = (from)->schema_lsn)

void problem_from_error(healing_problem *problem, const cf_error *error)
{
    *problem = (healing_problem){.code = error->code, .reason = error->reason};
    memcpy(problem->message, error->message, sizeof problem->message);
    memcpy(problem->fact, error->facts[0], sizeof problem->fact);
    if (strlen(error->hint) < sizeof problem->hint)
        memcpy(problem->hint, error->hint, strlen(error->hint));
}

void problem_to_error(const healing_problem *problem, cf_error *error)
{
    fail(error, problem->code, "%s", problem->message);
    if (*problem->hint)
        with_hint(error, "%s", problem->hint);
    with_facts(error, problem->reason, problem->fact, "");
}

static void unpack_problem(const Chg__Problem *message, arena *memory, healing_problem *problem)
{
    if (!message)
        return;
    problem->code =
        message->code >= CF_ERROR_USAGE && message->code <= CF_ERROR_TEMPORARY ? message->code : CF_ERROR_REFUSED;
    problem->reason = message->reason;
    snprintf(problem->message, sizeof problem->message, "%s", field_text(memory, message->message));
    snprintf(problem->hint, sizeof problem->hint, "%s", field_text(memory, message->hint));
    snprintf(problem->fact, sizeof problem->fact, "%s", field_text(memory, message->fact));
}

static Chg__Problem *pack_problem(const healing_problem *problem, Chg__Problem *message)
{
    *message = (Chg__Problem)CHG__PROBLEM__INIT;
    message->code = problem->code;
    message->reason = problem->reason;
    message->message = field_of_text(problem->message);
    message->hint = field_of_text(problem->hint);
    message->fact = field_of_text(problem->fact);
    return problem->code ? message : NULL;
}

static bool unpack(span bytes, control *c, cf_error *error)
{
    size_t checked = bytes.size - CHECKSUM_SIZE;
    batch place;

    if (bytes.size < sizeof magic + CHECKSUM_SIZE || memcmp(bytes.data, magic, sizeof magic - 1) != 0 ||
        load_le64(bytes.data + checked) != XXH3_64bits(bytes.data, checked))
        return fail_damaged(error, "control file is damaged");
    if (bytes.data[sizeof magic - 1] != CONTROL_VERSION)
        return frame_fail(FRAME_UNSUPPORTED, &(frame){.version = (uint8_t)bytes.data[sizeof magic - 1]}, error);

    const Chg__Control *message = message_unpack(&chg__control__descriptor, &c->memory,
                                                 (span){bytes.data + sizeof magic, checked - sizeof magic}, error);
    if (!message || !(message->start || fail_damaged(error, "control file names no source")) ||
        !start_from_message(message->start, &c->memory, &c->source, &place, error))
        return false;
    c->exists = true;
    c->spool_id = place.spool_id;
    c->start_lsn = place.start_lsn;
    c->slot = field_text(&c->memory, message->slot);
    c->publication = field_text(&c->memory, message->publication);
    COPY_PLAIN_FIELDS(c, message);
    c->has_command |= c->handed_number > 0;
    c->options = arena_zeroed(&c->memory, message->n_options, sizeof *c->options);
    for (; c->options && c->option_count < message->n_options; c->option_count++) {
        const Chg__Option *option = message->options[c->option_count];
        c->options[c->option_count] = (cf_plugin_option){option->name, field_text(&c->memory, option->value)};
    }
    c->next_selection = field_text(&c->memory, message->next_selection);
    unpack_problem(message->request_problem, &c->memory, &c->request_problem);
    unpack_problem(message->healing_problem, &c->memory, &c->healing_problem);
    return (!c->memory.failed || fail_memory(error)) && ledger_from_message(&c->ledger, message, error);
}

static bool read_whole(int fd, const char *path, control *c, cf_error *error)
{
    struct stat status;

    if (fstat(fd, &status) != 0)
        return fail_errno(error, "could not read \"%s\"", path);

    size_t size = status.st_size < FRAME_PAYLOAD_LIMIT ? (size_t)status.st_size : 0;
    char *bytes = arena_alloc(&c->memory, size);
    if (!bytes)
        return fail_memory(error);

    ssize_t got = file_read_at(fd, bytes, size, 0, path, error);
    if (got < 0)
        return false;
    if (unpack((span){bytes, (size_t)got}, c, error))
        return true;
    if (error->code == CF_ERROR_DAMAGED)
        with_hint(error, "The batch files can be read without it: move it away. A new spool must then take over.");
    return with_prefix(error, "\"%s\" at offset 0: ", path);
}

bool control_read(const char *directory, control *c, cf_error *error)
{
    spool_path path = spool_file(directory, CONTROL_FILE);
    bool missing;
    int fd = file_open_regular(path.text, O_RDONLY, &missing, error);

    if (fd < 0 && !missing)
        return false;
    arena_reset(&c->memory);
    ledger_free(&c->ledger);
    *c = (control){.memory = c->memory, .slot = "", .source.selection = ""};

    bool done = missing || read_whole(fd, path.text, c, error);
    file_close(&fd);
    return done;
}

static void pack(const control *c, buffer *out)
{
    Chg__Control message = CHG__CONTROL__INIT;
    Chg__Problem problems[2];
    start_message start;
    arena memory = {0};

    start_to_message(&start, &c->source, &(batch){.spool_id = c->spool_id, .start_lsn = c->start_lsn});
    message.start = &start.start;
    message.slot = field_of_text(c->slot);
    message.publication = field_of_text(c->publication ? c->publication : "");
    COPY_PLAIN_FIELDS(&message, c);
    message.options = message_array(&chg__option__descriptor, &memory, c->option_count);
    for (; message.options && message.n_options < c->option_count; message.n_options++) {
        message.options[message.n_options]->name = (char *)c->options[message.n_options].name;
        message.options[message.n_options]->value = field_of_text(c->options[message.n_options].value);
    }
    message.next_selection = field_of_text(c->selection_is_changing ? c->next_selection : "");
    message.request_problem = pack_problem(&c->request_problem, &problems[0]);
    message.healing_problem = pack_problem(&c->healing_problem, &problems[1]);
    ledger_to_message(&c->ledger, &message, &memory);
    buffer_append(out, magic, sizeof magic);
    message_pack(out, &message.base);
    buffer_le64(out, XXH3_64bits(out->data, out->size));
    out->failed |= memory.failed;
    arena_free(&memory);
}

bool control_write(const char *directory, const control *c, const file_access *access, cf_error *error)
{
    spool_path draft = spool_file(directory, CONTROL_DRAFT_FILE);
    buffer bytes = {0};

    pack(c, &bytes);

    int fd = buffer_check(&bytes, error) ? file_create_as(draft.text, access, error) : -1;
    bool done = fd >= 0 && file_write(fd, bytes.data, bytes.size, draft.text, error) &&
                file_sync(fd, draft.text, error) &&
                file_rename(draft.text, spool_file(directory, CONTROL_FILE).text, error);
    file_close(&fd);
    buffer_free(&bytes);
    return done;
}

void control_free(control *c)
{
    ledger_free(&c->ledger);
    arena_free(&c->memory);
}
