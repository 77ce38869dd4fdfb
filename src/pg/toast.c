#include "pg/toast.h"

#include "access/detoast.h"
#include "access/genam.h"
#include "access/heaptoast.h"
#include "access/relscan.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/toast_internals.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#include "pg/module.h"

#define CHUNK_SIZE ((size_t)TOAST_MAX_CHUNK_SIZE)
#define LEAST_SIZE (3 * CHUNK_SIZE)

/* The columns of a TOAST table. */
enum {
    CHUNK_ID,
    CHUNK_SEQ,
    CHUNK_DATA
};

struct SmtToast {
    struct varlena *pointer;
    Oid value;
    size_t size;
    Relation table;
    Relation *indexes;
    int index_count;
    SnapshotData snapshot;
    SysScanDesc scan;

    SmtHost host;
    SmtBuffer places; /* ItemPointerData: where each chunk lies, as far as the scan has come */

    TupleTableSlot *slot;
    size_t chunk; /* the one in the slot */
    const char *chunk_data;
};

SmtToast *smt_toast_open(Datum value, size_t *size)
{
    struct varatt_external pointer;

    if (!VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(value)))
        return NULL;
    VARATT_EXTERNAL_GET_POINTER(pointer, DatumGetPointer(value));
    *size = VARATT_EXTERNAL_GET_EXTSIZE(pointer);
    if (VARATT_EXTERNAL_IS_COMPRESSED(pointer) || *size < LEAST_SIZE)
        return NULL;

    /* Another access method may cut its chunks differently. */
    Relation table = table_open(pointer.va_toastrelid, AccessShareLock);
    if (table->rd_tableam != GetHeapamTableAmRoutine()) {
        table_close(table, AccessShareLock);
        return NULL;
    }

    SmtToast *toast = palloc(sizeof *toast);
    ScanKeyData key;
    *toast = (SmtToast){.pointer = (struct varlena *)DatumGetPointer(value),
                        .value = pointer.va_valueid,
                        .size = *size,
                        .table = table,
                        .host = smt_pg_host(CurrentMemoryContext),
                        .places = {.host = &toast->host},
                        .slot = table_slot_create(table, NULL),
                        .chunk = SIZE_MAX};

    int valid = toast_open_indexes(table, AccessShareLock, &toast->indexes, &toast->index_count);
    init_toast_snapshot(&toast->snapshot);
    ScanKeyInit(&key, CHUNK_ID + 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(toast->value));
    toast->scan =
        systable_beginscan_ordered(table, toast->indexes[valid], &toast->snapshot, 1, &key);
    return toast;
}

static ItemPointer find_chunk(SmtToast *toast, size_t chunk)
{
    while (toast->places.size <= chunk * sizeof(ItemPointerData)) {
        ItemPointer place = index_getnext_tid(toast->scan->iscan, ForwardScanDirection);

        if (!place)
            return NULL;
        smt_put_bytes(&toast->places, place, sizeof *place);
        CHECK_FOR_INTERRUPTS();
    }
    return (ItemPointer)toast->places.data + chunk;
}

/* Chunks are never updated, so an index entry leads straight to its row. */
static bool load_chunk(SmtToast *toast, size_t chunk)
{
    TupleTableSlot *slot = toast->slot;
    ItemPointer place = find_chunk(toast, chunk);

    if (!place || !table_tuple_fetch_row_version(toast->table, place, &toast->snapshot, slot))
        return false;
    slot_getallattrs(slot);

    const char *data = DatumGetPointer(slot->tts_values[CHUNK_DATA]);
    if (slot->tts_isnull[CHUNK_DATA] || VARATT_IS_EXTERNAL(data) || VARATT_IS_COMPRESSED(data))
        return false;
    toast->chunk_data = VARDATA_ANY(data);
    return DatumGetObjectId(slot->tts_values[CHUNK_ID]) == toast->value &&
           (size_t)DatumGetInt32(slot->tts_values[CHUNK_SEQ]) == chunk &&
           VARSIZE_ANY_EXHDR(data) == Min(CHUNK_SIZE, toast->size - chunk * CHUNK_SIZE);
}

bool smt_toast_read(void *source, size_t offset, size_t size, uint8_t *into)
{
    SmtToast *toast = source;

    for (size_t end = offset + size; offset < end;) {
        size_t chunk = offset / CHUNK_SIZE;
        size_t part = Min(end, (chunk + 1) * CHUNK_SIZE) - offset;

        if (chunk != toast->chunk)
            toast->chunk = load_chunk(toast, chunk) ? chunk : SIZE_MAX;

        /* Dead entries of an older value with this id put us out of step, as does damage. */
        if (chunk != toast->chunk) {
            struct varlena *rest =
                detoast_attr_slice(toast->pointer, (int32)offset, (int32)(end - offset));

            memcpy(into, VARDATA(rest), end - offset);
            pfree(rest);
            break;
        }
        memcpy(into, toast->chunk_data + offset % CHUNK_SIZE, part);
        into += part;
        offset += part;
    }
    return true;
}

void smt_toast_close(SmtToast *toast)
{
    ExecDropSingleTupleTableSlot(toast->slot);
    systable_endscan_ordered(toast->scan);
    toast_close_indexes(toast->indexes, toast->index_count, AccessShareLock);
    table_close(toast->table, AccessShareLock);
    smt_buffer_free(&toast->places);
    pfree(toast);
}
