/* Keeps the server's secret, and signs and checks actor messages with it. */
#include "actor_message.h"

#include "base/file.h"
#include "base/siphash.h"

#include "common/file_perm.h"
#include "mb/pg_wchar.h"

#include <fcntl.h>

/* In the data directory, so base backups have it. */
#define SECRET_FILE "pgrepack_fmt.secret"

/* The content is the secret's id and the signature, in hex, and then the actor's fields, each ended by FIELD_END. */
enum { ID_DIGITS = 8, SIGNATURE_DIGITS = 16, HEADER_SIZE = ID_DIGITS + SIGNATURE_DIGITS, FIELD_END = 0x1E };

static struct {
    bool known;
    siphash_key key;
    char id[ID_DIGITS];
} secret;

static void put_hex(char *out, int digits, uint64 number)
{
    for (; digits > 0; number >>= 4)
        out[--digits] = "0123456789abcdef"[number & 15];
}

static bool read_secret(bool *missing, cf_error *error)
{
    int fd = file_open_regular(SECRET_FILE, O_RDONLY, missing, error);
    ssize_t size = fd < 0 ? -1 : file_read_at(fd, &secret.key, sizeof secret.key, 0, SECRET_FILE, error);

    file_close(&fd);
    if (size != sizeof secret.key)
        return size >= 0 && fail_damaged(error, "file \"%s\" is cut short", SECRET_FILE);

    /* No transaction has xid 0, so this is nobody's signature. */
    put_hex(secret.id, ID_DIGITS, siphash(&secret.key, 0, span_of("")));
    secret.known = true;
    return true;
}

/* It has the mode of the server's other files, or a backup that reads them as a member of the group would fail. */
static bool make_secret(cf_error *error)
{
    siphash_key key;
    file_draft draft;
    bool taken;

    if (!pg_strong_random(&key, sizeof key))
        return fail(error, CF_ERROR_TEMPORARY, "could not generate a random secret");

    bool done = draft_open(&draft, SECRET_FILE, &(file_access){.mode = (mode_t)pg_file_create_mode}, error) &&
                file_write(draft.fd, &key, sizeof key, SECRET_FILE, error) && file_sync(draft.fd, SECRET_FILE, error) &&
                draft_link(&draft, SECRET_FILE, &taken, error) && file_sync_parent(SECRET_FILE, error);
    draft_close(&draft);
    return done;
}

bool actor_message_prepare(void)
{
    bool missing = false;
    cf_error error;

    if (read_secret(&missing, &error) || (missing && make_secret(&error) && read_secret(&missing, &error)))
        return true;
    ereport(WARNING, errmsg("pgrepack_fmt cannot record who runs transactions: %s", error.message),
            errhint("Mend or remove \"%s\" in the data directory, and restart the server.", SECRET_FILE));
    return false;
}

void actor_message_begin(StringInfo content)
{
    appendStringInfoSpaces(content, HEADER_SIZE);
}

void actor_message_add(StringInfo content, actor_field field, const char *text)
{
    int left = (int)strlen(text);

    /* All databases share a role's name, so it may be in another one's encoding. */
    appendStringInfoCharMacro(content, (char)field);
    while (left > 0) {
        const char *end = strchr(text, FIELD_END);
        int sound = pg_encoding_verifymbstr(GetDatabaseEncoding(), text, end ? (int)(end - text) : left);

        appendBinaryStringInfo(content, text, sound);
        if (sound < left)
            appendStringInfo(content, "\\x%02x", (uint8)text[sound++]);
        text += sound;
        left -= sound;
    }
    appendStringInfoCharMacro(content, FIELD_END);
}

static span fields_of(span content)
{
    return (span){content.data + HEADER_SIZE, content.size - HEADER_SIZE};
}

static void put_signature(char *out, span content, FullTransactionId xid)
{
    put_hex(out, SIGNATURE_DIGITS, siphash(&secret.key, U64FromFullTransactionId(xid), fields_of(content)));
}

void actor_message_sign(StringInfo content, FullTransactionId xid)
{
    memcpy(content->data, secret.id, ID_DIGITS);
    put_signature(content->data + ID_DIGITS, (span){content->data, content->len}, xid);
}

/* A slot keeps the server from going round, so what it decodes is less than an epoch old. */
static FullTransactionId with_epoch(TransactionId xid)
{
    uint64 next = U64FromFullTransactionId(ReadNextFullTransactionId());

    return FullTransactionIdFromU64(next - (uint32)((uint32)next - xid));
}

static bool is_well_formed(span content)
{
    if (content.size <= HEADER_SIZE || content.data[HEADER_SIZE] != ACTOR_ROLE ||
        content.data[content.size - 1] != FIELD_END)
        return false;
    return strspn(content.data, "0123456789abcdef") == HEADER_SIZE;
}

actor_verdict actor_message_open(span content, TransactionId xid, buffer *packed)
{
    char signature[SIGNATURE_DIGITS];
    char difference = 0;
    bool missing;
    cf_error ignored;

    if (!is_well_formed(content))
        return ACTOR_FORGED;
    if ((!secret.known && !read_secret(&missing, &ignored)) || memcmp(content.data, secret.id, ID_DIGITS) != 0)
        return ACTOR_UNVERIFIABLE;
    put_signature(signature, content, with_epoch(xid));
    for (int i = 0; i < SIGNATURE_DIGITS; i++)
        difference |= (char)(signature[i] ^ content.data[ID_DIGITS + i]);
    if (difference)
        return ACTOR_FORGED;

    span fields = fields_of(content);
    char *out = buffer_extend(packed, fields.size);
    if (out) {
        memcpy(out, fields.data, fields.size);
        for (char *end = out; (end = memchr(end, FIELD_END, out + fields.size - end));)
            *end++ = '\0';
    }
    return ACTOR_GENUINE;
}
