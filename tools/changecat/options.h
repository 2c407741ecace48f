/* The commands and their options. --help, the man page and shell completion all come from these tables. */
#ifndef CHANGECAT_OPTIONS_H
#define CHANGECAT_OPTIONS_H

#include <changefile.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

enum exit_status { EXIT_DONE, EXIT_FAILED, EXIT_USAGE, EXIT_TRY_AGAIN };

typedef enum option_id {
    END_OF_OPTIONS,
    OPT_TABLE,
    OPT_EXCLUDE_TABLE,
    OPT_OP,
    OPT_XID,
    OPT_ORIGIN,
    OPT_ROLE,
    OPT_APPLICATION,
    OPT_WHERE,
    OPT_START,
    OPT_END,
    OPT_DUMP_FORMAT,
    OPT_REPORT_FORMAT,
    OPT_COLOR,
    OPT_WAL2JSON,
    OPT_FOLLOW,
    OPT_LIMIT,
    OPT_CONSUMER,
    OPT_APPLY_CONSUMER,
    OPT_FORGOTTEN_CONSUMER,
    OPT_TRANSACTIONS,
    OPT_FRAMES,
    OPT_SORT,
    OPT_SOURCE,
    OPT_SLOT,
    OPT_DIRECTORY,
    OPT_CREATE_SLOT,
    OPT_NO_SNAPSHOT,
    OPT_FROM_SLOT,
    OPT_FAILOVER,
    OPT_PLUGIN,
    OPT_PUBLICATION,
    OPT_DROP_SLOT,
    OPT_CHANGE_SELECTION,
    OPT_RESEED,
    OPT_ENDPOS,
    OPT_EXCLUDE_COLUMN,
    OPT_SEAL_SIZE,
    OPT_SEAL_AGE,
    OPT_GROUP_ACCESS,
    OPT_ON_SEAL,
    OPT_NO_LOOP,
    OPT_RECEIVE_TIMEOUT,
    OPT_TRUST,
    OPT_SNAPSHOT_JOBS,
    OPT_EITHER_DATABASE,
    OPT_STATUS_TARGET,
    OPT_MAX_LAG,
    OPT_TARGET,
    OPT_NAME,
    OPT_ON_CONFLICT,
    OPT_SKIP_XID,
    OPT_INCLUDE_TABLE,
    OPT_MAP,
    OPT_SYNC_SCHEMA,
    OPT_DROP,
    OPT_NO_OWNER,
    OPT_FIRE_TRIGGERS,
    OPT_ACCEPT_GAPS,
    OPT_DRY_RUN,
    OPT_ORDERED,
    OPT_WINDOW,
    OPT_APPLY_JOBS,
    OPT_OUTPUT,
    OPT_FORCE,
    OPT_MEMORY,
    OPT_PARTIAL,
    OPT_TRUST_REWRITES,
    OPT_DIFF,
    OPT_BEFORE,
    OPT_KEEP,
    OPT_DISCARD,
    OPT_MOVE_TARGET,
    OPT_MOVE_JOBS,
    OPT_MOVE_NO_OWNER,
    OPT_CLONE_FOLLOW,
    OPT_ONLY,
    OPT_COMPARE_MAP,
    OPT_READ_ONLY,
    OPT_CUTOVER_DROP_SLOT,
    OPT_WAY_BACK,
    OPT_BROKERS,
    OPT_KAFKA_CONFIG,
    OPT_TOPIC_PREFIX,
    OPT_PUBLISH_CONSUMER,
    OPT_QUIET,
    OPT_HELP,
    OPTION_COUNT,
} option_id;

typedef struct option_spec {
    const char *name;
    char letter;
    const char *value; /* its name, or its choices with | between them; NULL if it takes none */
    const char *help;
} option_spec;

/* Such a value can be given only after an equals sign, and is otherwise the first choice. */
static inline bool value_is_optional(option_id id)
{
    return id == OPT_SYNC_SCHEMA;
}

extern const option_spec option_specs[OPTION_COUNT];

typedef struct given_option {
    option_id id;
    const char *value;
} given_option;

typedef struct arguments {
    const struct command *command;
    given_option *given;
    size_t given_count;
    const char *const *operands;
    size_t operand_count;
    char **program_arguments; /* as main got them */
} arguments;

typedef struct command {
    const char *name;
    const char *synopsis;
    const char *summary;
    bool takes_selectors;
    option_id options[28];
    const char *examples;
    int (*run)(const arguments *args);
} command;

extern const command dump_command, info_command, verify_command, capture_command, status_command, apply_command,
    filter_command, compact_command, undo_command, recover_command, prune_command, resnapshot_command, forget_command,
    clone_command, compare_command, cutover_command, publish_command;

/* Ends with NULL. */
extern const command *const commands[];

/* Each option of a command in turn, then END_OF_OPTIONS. */
option_id command_option(const command *c, size_t index);

/* These end the program on a mistake. */
arguments parse_arguments(const command *c, int argc, char **argv);
__attribute__((noreturn, format(printf, 2, 3))) void usage_error(const command *c, const char *format, ...);

/* The last value given, or NULL. An option with no value has "". */
const char *option_value(const arguments *args, option_id id);
/* All the values given, with commas between them; or NULL. */
const char *option_list(const arguments *args, option_id id);
const char *required_value(const arguments *args, option_id id);

static inline bool has_option(const arguments *args, option_id id)
{
    return option_value(args, id) != NULL;
}

/* The index among the option's choices; 0 if it is not given. */
int option_choice(const arguments *args, option_id id);
/* Also checks the options that go with --sync-schema. */
bool wants_whole_schema(const arguments *args);

/* The selection of a spool, as the plugin takes it. */
const cf_plugin_option *selection_options(const arguments *args, size_t *count);

/* Such as 64MB, 10min or 5; 0 if it is not given. */
uint64_t option_bytes(const arguments *args, option_id id);
double option_seconds(const arguments *args, option_id id);
uint64_t option_count(const arguments *args, option_id id);
int option_jobs(const arguments *args, option_id id);
bool parse_bytes(const char *text, bool needs_unit, uint64_t *bytes);
bool parse_seconds(const char *text, double *seconds);

void refuse_together(const arguments *args, option_id a, option_id b);
void require_with(const arguments *args, option_id given, option_id needed);

/* Zeroed memory that lasts until the program ends. */
void *lasting_memory(size_t count, size_t size);

void print_help(const command *c); /* for the whole program, if it is NULL */
void print_manual(void);
void print_completion(void);

#endif
