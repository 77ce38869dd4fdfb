#include "pg/crowd/memory.h"

#include <fcntl.h>
#include <unistd.h>

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "core/base/map.h"
#include "pg/common/backend.h"
#include "pg/common/shared.h"
#include "pg/common/sql.h"
#include "pg/crowd/rights.h"

/* The size that crowd_sizes had when the memory was last opened, and what the file then said. */
static int32 stored_size, size_in_file;
static TimestampTz sized_at_in_file;

/* The latest transaction that set a size. That size must not reach the file before its commit. */
static TransactionId sized_in;

static char *path_of(const SmtCrowd *crowd)
{
    return smt_side_file(psprintf("crowd_%u", crowd->server_id));
}

static size_t size_of(const SmtCrowdMemory *memory)
{
    return offsetof(SmtCrowdMemory, silent) + memory->silent_count * sizeof *memory->silent;
}

static uint32 checksum_of(const SmtCrowdMemory *memory)
{
    return smt_hash_bytes(&memory->topic_hash, size_of(memory) - sizeof memory->checksum,
                          sizeof *memory);
}

/* A file that is missing, torn by a crash, or about another crowd gives an empty memory. */
static void read_file(const SmtCrowd *crowd, SmtCrowdMemory *memory)
{
    uint32 topic_hash = smt_hash_text(crowd->crowd, 0);
    int descriptor = OpenTransientFile(path_of(crowd), O_RDONLY | PG_BINARY);

    if (descriptor >= 0) {
        bool is_sound = read(descriptor, memory, sizeof *memory) > 0 &&
                        (uint32)memory->silent_count <= SMT_MAX_SILENT &&
                        memory->checksum == checksum_of(memory) && memory->topic_hash == topic_hash;

        CloseTransientFile(descriptor);
        if (is_sound)
            return;
    }
    memset(memory, 0, sizeof *memory);
    memory->topic_hash = topic_hash;
    memory->last_online = -1;
}

static void write_file(const SmtCrowd *crowd, SmtCrowdMemory *memory)
{
    const char *path = path_of(crowd);
    int descriptor = OpenTransientFile(path, O_WRONLY | O_CREAT | PG_BINARY);

    memory->checksum = checksum_of(memory);
    if (descriptor < 0 || write(descriptor, memory, size_of(memory)) != (ssize_t)size_of(memory))
        ereport(ERROR, errcode_for_file_access(), errmsg("could not write file \"%s\": %m", path));
    CloseTransientFile(descriptor);
}

static Datum topic_of(const SmtCrowd *crowd)
{
    return CStringGetTextDatum(pg_any_to_server(crowd->crowd, (int)strlen(crowd->crowd), PG_UTF8));
}

SmtCrowdMemory *smt_open_memory(const SmtCrowd *crowd)
{
    SmtCrowdMemory *memory = palloc0(sizeof *memory);
    SmtRows stored = smt_sql(
        "SELECT size, set_at FROM crowd_sizes WHERE crowd = $1 AND topic = $2", true,
        SMT_PARAMETERS({TEXTOID, CStringGetTextDatum(crowd->server)}, {TEXTOID, topic_of(crowd)}));
    int32 today = (int32)(GetCurrentTimestamp() / USECS_PER_DAY);

    smt_lock(SMT_LOCK_CROWD_FILES, ExclusiveLock);
    read_file(crowd, memory);
    size_in_file = memory->usual;
    sized_at_in_file = memory->sized_at;
    stored_size = stored.count > 0 ? DatumGetInt32(smt_cell(&stored, 0, 0)) : 0;

    /* An old snapshot may show a size from before the latest that was set. */
    TimestampTz set_at = stored.count > 0 ? DatumGetTimestampTz(smt_cell(&stored, 0, 1)) : 0;
    if (set_at > memory->sized_at) {
        memory->sized_at = set_at;
        memory->usual = stored_size;
    } else if (set_at == memory->sized_at) {
        memory->usual = Max(memory->usual, stored_size);
    }
    if (memory->day < today) {
        memory->day = today;
        memory->spent = memory->spender_count = 0;
        memory->is_exhausted = false;
    }
    return memory;
}

/* This must neither wait nor fail, as the question that grew the crowd may be a plain SELECT. */
static void store_size(const SmtCrowd *crowd, const SmtCrowdMemory *memory)
{
    if (XactReadOnly || IsInParallelMode() || IsolationUsesXactSnapshot() ||
        !smt_try_lock(SMT_LOCK_CROWD_SIZES, ExclusiveLock))
        return;
    smt_sql("INSERT INTO crowd_sizes AS s VALUES ($1, $2, $3) ON CONFLICT (crowd, topic) "
            "DO UPDATE SET size = $3 WHERE s.size < $3 AND (s.set_at IS NULL OR s.set_at = $4)",
            false,
            SMT_PARAMETERS({TEXTOID, CStringGetTextDatum(crowd->server)},
                           {TEXTOID, topic_of(crowd)}, {INT4OID, Int32GetDatum(memory->usual)},
                           {TIMESTAMPTZOID, TimestampTzGetDatum(memory->sized_at)}));
}

void smt_close_memory(const SmtCrowd *crowd, SmtCrowdMemory *memory, bool has_changed)
{
    int32 usual = memory->usual;
    TimestampTz sized_at = memory->sized_at;

    if (TransactionIdIsValid(sized_in) && sized_in == GetTopTransactionIdIfAny()) {
        memory->usual = size_in_file;
        memory->sized_at = sized_at_in_file;
    }
    if (has_changed)
        write_file(crowd, memory);
    memory->usual = usual;
    memory->sized_at = sized_at;
    smt_unlock(SMT_LOCK_CROWD_FILES, ExclusiveLock);
    if (has_changed && memory->usual > stored_size)
        store_size(crowd, memory);
}

/* Past the limit, the further roles count as one. */
static SmtSpender *find_spender(SmtCrowdMemory *memory, Oid role)
{
    SmtSpender *spender = memory->spenders;

    for (; spender < memory->spenders + memory->spender_count; spender++) {
        if (spender->role == role)
            return spender;
    }
    if (memory->spender_count == SMT_MAX_SPENDERS)
        return spender - 1;
    memory->spender_count++;
    *spender = (SmtSpender){role, 0};
    return spender;
}

static int remaining_of(const SmtCrowd *crowd, const SmtCrowdMemory *memory)
{
    return memory->is_exhausted ? 0 : Max(crowd->daily_queries - memory->spent, 0);
}

/* Returns how many more questions a role other than the owner may ask today. */
static int allowance_of(const SmtCrowd *crowd, SmtCrowdMemory *memory)
{
    int share = (int)(crowd->daily_queries * crowd->role_share + 0.5);
    int unreserved = (int)(crowd->daily_queries * (1 - crowd->owner_share) + 0.5);

    for (int i = 0; i < memory->spender_count; i++)
        unreserved -= memory->spenders[i].questions;
    return Max(Min(share - find_spender(memory, crowd->user)->questions, unreserved), 0);
}

void smt_charge(const SmtCrowd *crowd, SmtCrowdMemory *memory, int questions)
{
    if (!crowd->is_owner) {
        SmtSpender *spender = find_spender(memory, crowd->user);

        if (questions > allowance_of(crowd, memory))
            ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
                    errmsg("role \"%s\" has spent its share of today's questions to server \"%s\"",
                           GetUserNameFromId(crowd->user, false), crowd->server),
                    errdetail("Phones answer %d questions a day. This role has asked %d, and all "
                              "roles %d. Budgets renew at midnight UTC.",
                              crowd->daily_queries, spender->questions, memory->spent),
                    errhint("The view crowds shows what remains. The server's owner can change its "
                            "options role_share and daily_queries."));
        spender->questions = Max(spender->questions + questions, 0);
    }
    memory->spent = Max(memory->spent + questions, 0);
}

PG_FUNCTION_INFO_V1(crowd_status);
Datum crowd_status(PG_FUNCTION_ARGS)
{
    SmtCrowd crowd = smt_crowd_for_status(text_to_cstring(PG_GETARG_TEXT_PP(0)));
    SmtCrowdMemory *memory = smt_open_memory(&crowd);
    TupleDesc columns;

    smt_close_memory(&crowd, memory, false);

    int remaining = remaining_of(&crowd, memory);
    int allowance = crowd.is_owner ? remaining : Min(allowance_of(&crowd, memory), remaining);
    Datum values[] = {Int32GetDatum(memory->usual),
                      TimestampTzGetDatum(memory->sized_at),
                      Float8GetDatum(crowd.min_turnout),
                      Int32GetDatum(memory->last_online),
                      Int32GetDatum(memory->silent_count),
                      Int32GetDatum(crowd.daily_queries),
                      Int32GetDatum(memory->spent),
                      Int32GetDatum(remaining),
                      Int32GetDatum(allowance),
                      TimestampTzGetDatum((memory->day + 1) * USECS_PER_DAY)};
    bool nulls[lengthof(values)] = {[1] = memory->sized_at == 0, [3] = memory->last_online < 0};
    if (get_call_result_type(fcinfo, NULL, &columns) != TYPEFUNC_COMPOSITE)
        elog(ERROR, "return type must be a row type");
    return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(columns), values, nulls));
}

PG_FUNCTION_INFO_V1(crowd_set_size);
Datum crowd_set_size(PG_FUNCTION_ARGS)
{
    smt_refuse_null(fcinfo, 0, "crowd");

    SmtCrowd crowd = smt_crowd_for_status(text_to_cstring(PG_GETARG_TEXT_PP(0)));
    int32 size = PG_ARGISNULL(1) ? 0 : PG_GETARG_INT32(1);

    if (!crowd.is_owner)
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
                errmsg("must be owner of foreign server %s", crowd.server));
    if (size < 0)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("size must not be negative, got %d", size));
    smt_lock(SMT_LOCK_CROWD_SIZES, ExclusiveLock);
    sized_in = GetTopTransactionId();
    smt_sql("INSERT INTO crowd_sizes VALUES ($1, $2, $3, clock_timestamp()) "
            "ON CONFLICT (crowd, topic) DO UPDATE SET size = $3, set_at = excluded.set_at",
            false,
            SMT_PARAMETERS({TEXTOID, CStringGetTextDatum(crowd.server)},
                           {TEXTOID, topic_of(&crowd)}, {INT4OID, Int32GetDatum(size)}));
    PG_RETURN_VOID();
}
