/* The user's command for each sealed file. It runs beside capture, in order, and again until it succeeds. */
#ifndef CAPTURE_COMMAND_H
#define CAPTURE_COMMAND_H

#include "spool/writer.h"

typedef struct seal_command {
    const char *text; /* NULL if none is given; "" to do without from now on */
    const char *directory;
    spool_writer *spool;
    const cf_observer *observer;

    pid_t child;     /* 0 if none runs */
    uint64_t number; /* of the batch that it was last given */
    spool_path path;
    int failures;
    int64_t retry_at;
} seal_command;

/* With the first four fields set: records in the spool whether a command is in use. */
bool command_begin(seal_command *command, cf_error *error);

/* Starts it for the next sealed file, and never waits. */
bool command_poll(seal_command *command, cf_error *error);

/* Runs it for all files that are left. */
bool command_finish(seal_command *command, cf_error *error);

/* Ends one that still runs. */
void command_end(seal_command *command);

#endif
