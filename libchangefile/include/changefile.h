/*
 * libchangefile: read, verify, write and apply PostgreSQL change files.
 *
 * Rules for the whole library:
 * - A function that can fail takes a cf_error, and fills it only when it returns false, NULL or CF_FAILED. After a
 *   failure, the only thing to do with a handle is to close it.
 * - Pointers that you pass are borrowed for the call, unless the function says otherwise.
 * - Closing or freeing NULL does nothing.
 * - There is no global state. A handle, and the tables that came from it, belong to one thread at a time.
 * - The library never prints and never exits.
 */
#ifndef CHANGEFILE_H
#define CHANGEFILE_H

#include <changefile/apply.h>
#include <changefile/arrow.h>
#include <changefile/capture.h>
#include <changefile/change.h>
#include <changefile/common.h>
#include <changefile/compare.h>
#include <changefile/consumer.h>
#include <changefile/history.h>
#include <changefile/json.h>
#include <changefile/move.h>
#include <changefile/object.h>
#include <changefile/printer.h>
#include <changefile/reader.h>
#include <changefile/selector.h>
#include <changefile/spool.h>
#include <changefile/summary.h>
#include <changefile/table.h>
#include <changefile/value.h>
#include <changefile/writer.h>

#endif
