/* Only the process that wrote a file reads it, so structs go as they are. */
#include "staged_changes.h"

#include "access/detoast.h"
#include "access/htup_details.h"

enum { OP_PLACE = UINT8_MAX };

/* Of a tuple from the WAL, what comes before this is blank. */
#define TUPLE_START offsetof(HeapTupleHeaderData, t_infomask2)

/* The sizes are of the old and the new tuple, or of the prefix and the content; 0 for none. */
typedef struct item {
    uint8 op;
    uint8 flags;
    uint16 outside_values;
    uint32 sizes[2];
} item;

/* A value that the server put together in memory, and where in the new tuple its pointer is. */
typedef struct outside_value {
    uint32 pointer_at;
    uint32 size;
} outside_value;

void stage_place(stage_channel *c, const change_place *place)
{
    stage_write(c, &(item){.op = OP_PLACE}, sizeof(item));
    stage_write(c, place, sizeof *place);
}

static uint16 find_outside_values(HeapTuple tuple, TupleDesc layout, Datum *found)
{
    bool nulls[MaxTupleAttributeNumber];
    uint16 count = 0;

    heap_deform_tuple(tuple, layout, found, nulls);
    for (int i = 0; i < layout->natts; i++)
        if (!nulls[i] && TupleDescAttr(layout, i)->attlen == -1 &&
            VARATT_IS_EXTERNAL_INDIRECT(DatumGetPointer(found[i])))
            found[count++] = found[i];
    return count;
}

static void stage_outside_value(stage_channel *c, HeapTuple tuple, const char *pointer)
{
    varatt_indirect indirect;

    VARATT_EXTERNAL_GET_POINTER(indirect, pointer);

    outside_value value = {(uint32)(pointer - (char *)tuple->t_data), (uint32)VARSIZE_ANY(indirect.pointer)};

    stage_write(c, &value, sizeof value);
    stage_write(c, indirect.pointer, value.size);
}

void stage_change(stage_channel *c, const decoded_change *change, TupleDesc layout)
{
    HeapTuple tuples[] = {change->old_tuple, change->new_tuple};
    item head = {.op = (uint8)change->op, .flags = (uint8)change->flags};
    Datum pointers[MaxTupleAttributeNumber];
    span parts[2] = {{0}};

    if (change->op == CF_MESSAGE) {
        parts[0] = (span){change->prefix, strlen(change->prefix) + 1};
        parts[1] = change->content;
    }
    for (int i = 0; i < 2; i++) {
        if (tuples[i])
            parts[i] = (span){(char *)tuples[i]->t_data + TUPLE_START, tuples[i]->t_len - TUPLE_START};
        head.sizes[i] = (uint32)parts[i].size;
    }
    if (change->new_tuple && HeapTupleHasExternal(change->new_tuple))
        head.outside_values = find_outside_values(change->new_tuple, layout, pointers);
    stage_write(c, &head, sizeof head);
    for (int i = 0; i < 2; i++)
        if (parts[i].size > 0)
            stage_write(c, parts[i].data, parts[i].size);
    for (int i = 0; i < head.outside_values; i++)
        stage_outside_value(c, change->new_tuple, DatumGetPointer(pointers[i]));
}

static void *unstage_bytes(stage_channel *c, size_t room_before, size_t size)
{
    char *bytes = MemoryContextAllocHuge(CurrentMemoryContext, room_before + size);

    memset(bytes, 0, room_before);
    stage_read(c, bytes + room_before, size);
    return bytes;
}

static HeapTuple unstage_tuple(stage_channel *c, uint32 size)
{
    if (size == 0)
        return NULL;

    HeapTuple tuple = unstage_bytes(c, HEAPTUPLESIZE + TUPLE_START, size);

    tuple->t_len = size + TUPLE_START;
    tuple->t_data = (HeapTupleHeader)((char *)tuple + HEAPTUPLESIZE);
    return tuple;
}

static void unstage_outside_value(stage_channel *c, HeapTuple tuple)
{
    outside_value value;

    stage_read(c, &value, sizeof value);

    varatt_indirect indirect = {unstage_bytes(c, 0, value.size)};

    memcpy(VARDATA_EXTERNAL((char *)tuple->t_data + value.pointer_at), &indirect, sizeof indirect);
}

bool unstage_next(stage_channel *c, change_place *place, decoded_change *change)
{
    item head;

    stage_read(c, &head, sizeof head);
    if (head.op == OP_PLACE) {
        stage_read(c, place, sizeof *place);
        return false;
    }
    *change = (decoded_change){.op = head.op, .flags = head.flags};
    if (head.op == CF_MESSAGE) {
        change->prefix = unstage_bytes(c, 0, head.sizes[0]);
        change->content = (span){unstage_bytes(c, 0, head.sizes[1]), head.sizes[1]};
        return true;
    }
    change->old_tuple = unstage_tuple(c, head.sizes[0]);
    change->new_tuple = unstage_tuple(c, head.sizes[1]);
    for (int i = 0; change->new_tuple && i < head.outside_values; i++)
        unstage_outside_value(c, change->new_tuple);
    return true;
}
