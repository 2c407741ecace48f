/* Sends changes to a sink, with a CF_BEGIN and a CF_COMMIT only round a transaction that has any. */
#ifndef PLUGIN_EMITTER_H
#define PLUGIN_EMITTER_H

#include "compat.h"

#include "codec/change.h"

typedef struct emitter emitter;

/* It lives as long as the current memory context. Each change points to `source` and `transaction`. */
emitter *emitter_create(const cf_source *source, const cf_transaction *transaction, change_sink sink, void *context);

/* Sends a change, after the transaction's CF_BEGIN if that is not out yet. */
void emitter_send(emitter *e, cf_change *change);
void emitter_begin(emitter *e);
int emitter_format(const emitter *e);
bool emitter_has_begun(const emitter *e);
void emitter_commit(emitter *e);

/*
 * Sends a CF_STALE, unless `*sent_in` says that this transaction has one for the table. `why` is in UTF-8. Format 1 has
 * no such change, so there it is an error with this SQLSTATE.
 */
void emitter_mark_stale(emitter *e, const cf_table *table, cf_lsn *sent_in, int sqlstate, const char *why);

/*
 * That a table has left the selection, where only the cache knows it. Another run of decoding has another cache, so
 * this must never be why a transaction is sent: its CF_LEFT waits for one that is sent anyway.
 */
void emitter_note_departure(emitter *e, const cf_table *table);

#endif
