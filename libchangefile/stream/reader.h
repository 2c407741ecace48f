/* What the library's other parts may ask of a reader, beyond the public calls. */
#ifndef STREAM_READER_H
#define STREAM_READER_H

#include "codec/bloom.h"
#include "stream/input.h"
#include "stream/position.h"
#include "stream/selector.h"

/* Never NULL. */
cf_selector *reader_selector(const cf_reader *r);

/* Also those that the selection does not take, with CHANGE_LEFT_OUT: a selected table may hold another's row type. */
void reader_want_all_objects(cf_reader *r);

/* Lets the reader leave out rows whose keys are not in the filter that `find` gives. */
void reader_set_bloom_filters(cf_reader *r, bloom_finder find, void *context);

/* Before reading: what the first start frame says. CF_DONE if there is none yet. The selection lasts until a read. */
cf_step reader_peek_start(cf_reader *r, cf_source *source, batch *place, cf_error *error);

/*
 * Before reading: takes all up to `last` as repeats, earlier epochs too, and refuses input that does not go on from
 * there. A snapshot of a later epoch goes on from anywhere. Give it the source that reader_peek_start gave.
 */
bool reader_resume(cf_reader *r, const cf_source *source, position last, cf_error *error);

/* Before reading, for a consumer: leaves out the samples up to the mark, and takes `start` if the selector has none. */
bool reader_resume_consumer(cf_reader *r, sample_mark earlier, bound start, cf_error *error);

/* The samples that have been handed out whole, or left out. */
sample_mark reader_sample_mark(const cf_reader *r);

/* The start, with its epoch as far as the input has told it. */
bound reader_start(const cf_reader *r);

/* The directory, if a spool is the only input; or NULL. */
const char *reader_sole_spool(const cf_reader *r);

/* Hands out empty transactions too, since a target's position may be one. */
void reader_keep_empty_transactions(cf_reader *r);

/* For the inputs so far: a pipe with nothing to read gives CF_DONE, and is not waited for. */
void reader_set_impatient(cf_reader *r, bool impatient);

/* Whether the last CF_DONE came from a pipe that is only silent for now. */
bool reader_is_stalled(const cf_reader *r);

/* The last transaction that was read to its commit, selected or not, and whether that is past the selector's start. */
position reader_position(const cf_reader *r);
bool reader_is_past_start(const cf_reader *r);
bool reader_is_past_end(const cf_reader *r);

/* A position as a hint must give it for a start or an end: with its epoch, if the input has any but the first. */
cf_label reader_label(const cf_reader *r, uint32_t epoch, cf_lsn lsn);

/* How many start frames were read, and what the last one said. */
uint64_t reader_start_count(const cf_reader *r);
const cf_source *reader_source(const cf_reader *r);
const batch *reader_place(const cf_reader *r);

/* Whether all inputs are files or spools that were added by path, as reader_rewind in spool/reading.h needs. */
bool reader_can_rewind(const cf_reader *r);

/* Those paths, each terminated. */
const buffer *reader_paths(const cf_reader *r);

/* Whether the file that is being read is one that gets an end, unlike a stream. */
bool reader_is_in_sealed_file(const cf_reader *r);

/* Forgets all that was read, and gives each path that was added to `add_path` again. The filter stays. */
bool reader_restart(cf_reader *r, bool (*add_path)(cf_reader *, const char *, cf_error *), cf_error *error);

#endif
