#include "pg/common/shared.h"

#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/lock.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "storage/spin.h"
#include "utils/inval.h"
#include "utils/timestamp.h"

/* Users' advisory locks have 1 or 2 in this field of the tag, so they cannot clash with ours. */
#define LOCK_CLASS 0x5354

static LOCKTAG tag_of(SmtLock lock)
{
    LOCKTAG tag;

    SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, 0, lock, LOCK_CLASS);
    return tag;
}

static bool acquire(SmtLock lock, LOCKMODE mode, bool gives_up)
{
    LOCKTAG tag = tag_of(lock);
    bool is_held = LockAcquire(&tag, mode, false, gives_up) != LOCKACQUIRE_NOT_AVAIL;

    AcceptInvalidationMessages();
    return is_held;
}

void smt_lock(SmtLock lock, LOCKMODE mode)
{
    acquire(lock, mode, false);
}

bool smt_try_lock(SmtLock lock, LOCKMODE mode)
{
    return acquire(lock, mode, true);
}

void smt_unlock(SmtLock lock, LOCKMODE mode)
{
    LOCKTAG tag = tag_of(lock);

    LockRelease(&tag, mode, false);
}

void *smt_shared_memory(const char *name, size_t size)
{
    bool is_found;

    LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);

    void *memory = ShmemInitStruct(name, size, &is_found);
    if (!is_found) {
        memset(memory, 0, size);
        SpinLockInit((slock_t *)memory);
    }
    LWLockRelease(AddinShmemInitLock);
    return memory;
}

uint64 smt_server_run(void)
{
    struct {
        slock_t lock;
        TimestampTz first_asked;
    } *run = smt_shared_memory("smarttrace run", sizeof *run);
    TimestampTz time = GetCurrentTimestamp();

    SpinLockAcquire(&run->lock);
    if (run->first_asked == 0)
        run->first_asked = time;
    time = run->first_asked;
    SpinLockRelease(&run->lock);
    return (uint64)time;
}

char *smt_side_file(const char *name)
{
    return psprintf("%s/%s_smarttrace_%s", DatabasePath, PG_TEMP_FILE_PREFIX, name);
}
