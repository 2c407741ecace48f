/* A spool as a reader's input. */
#ifndef SPOOL_READING_H
#define SPOOL_READING_H

#include "spool/control.h"
#include "spool/directory.h"
#include "stream/reader.h"
#include "stream/reader_inputs.h"
#include "stream/sealed.h"

/* A batch file as an input, or NULL. If the file does not exist, that is no error, and `*missing` is set. */
input *batch_input(const char *directory, uint64_t spool_id, uint64_t number, batch_form form, bool *missing,
                   cf_error *error);

/* Adds the sealed files from the first up to `last`. */
bool reader_add_batches(cf_reader *r, const char *directory, uint64_t spool_id, const listing *files, uint64_t last,
                        cf_error *error);

/* Starts again from the beginning. Every input must be a file or a spool that was added by path. */
bool reader_rewind(cf_reader *r, cf_error *error);

/* Reads a sealed file's start frame and footer, and gives its size. A marker gives those but for the source. */
bool batch_read_ends(const char *directory, const listing *files, uint64_t number, sealed_ends *ends, uint64_t *size,
                     cf_error *error);

bool fail_missing_batch(const char *directory, uint64_t number, batch_form form, cf_error *error);
bool fail_not_a_spool(const char *directory, cf_error *error);

/* Why the writer cannot heal the spool by itself, if that is so. */
bool spool_find_healing_problem(const control *c, cf_error *problem);

#endif
