#include "agent/store.h"

#include <errno.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/trace/builder.h"

#define APPLICATION_ID 0x536d5472 /* "SmTr" */
#define STORE_VERSION 1
#define DEVICE_ID_SIZE 20
#define BUSY_MILLISECONDS 30000

#define PAGE_FIXES 4096

/* A large batch is merged so many fixes at a time, which bounds the copy. */
#define MERGE_FIXES ((size_t)16 * PAGE_FIXES)

/* A fix costs most as a trip of its own: two summaries and a position. */
#define MAX_BYTES_PER_FIX (SMT_TRIP_ENTRY_SIZE + SMT_BLOCK_ENTRY_SIZE + 8)

static const char schema[] =
    "CREATE TABLE device (id TEXT NOT NULL);"
    "CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;"
    "CREATE TABLE pages (first_time INTEGER PRIMARY KEY, fix_count INTEGER NOT NULL,"
    " trace BLOB NOT NULL);";

static const char *const full_hint = "Import a shorter period, or use a second store.";
static const char *const damage_hint = "Restore it from a copy, or import into a new store.";

struct SmtStore {
    SmtHost *host;
    sqlite3 *database;
    char device_id[DEVICE_ID_SIZE + 1];
    int64_t loaded_version; /* data_version at the last load */
    int64_t fix_count;      /* kept up to date between begin and commit */
    char path[];
};

static bool refuse_foreign(SmtStore *store)
{
    return smt_fail(store->host, SMT_ERROR_MALFORMED,
                    "Check the path. 'smarttrace import' makes a store where there is no file.",
                    "%.160s is not a smarttrace store", store->path);
}

static bool refuse_damaged(SmtStore *store, const char *part)
{
    return smt_fail(store->host, SMT_ERROR_MALFORMED, damage_hint,
                    "store %.160s is damaged: bad %s", store->path, part);
}

static bool refuse_system(SmtStore *store, const char *hint)
{
    return smt_fail(store->host, SMT_ERROR_ARGUMENT, hint, "cannot open store %.160s: %s",
                    store->path, strerror(errno));
}

/* Turns SQLite's result into the host's. */
static bool check(SmtStore *store, int result)
{
    SmtStatus status = SMT_ERROR_ARGUMENT;
    const char *hint = NULL;

    switch (result) {
    case SQLITE_OK:
    case SQLITE_ROW:
    case SQLITE_DONE:
        return true;
    case SQLITE_NOTADB:
        return refuse_foreign(store);
    case SQLITE_CORRUPT:
        return refuse_damaged(store, "database file");
    case SQLITE_NOMEM:
        status = SMT_ERROR_MEMORY;
        break;
    case SQLITE_BUSY:
        hint = "Another program is writing to it. Try again when that is done.";
        break;
    case SQLITE_FULL:
    case SQLITE_IOERR:
        hint = "Check that its disk has room.";
        break;
    case SQLITE_CANTOPEN:
    case SQLITE_READONLY:
        hint = "The store must be a file that you can write, in a folder that you can write.";
        break;
    default:
        break;
    }
    return smt_fail(store->host, status, hint, "store %.160s: %s", store->path,
                    sqlite3_errmsg(store->database));
}

static bool execute(SmtStore *store, const char *sql)
{
    return check(store, sqlite3_exec(store->database, sql, NULL, NULL, NULL));
}

static sqlite3_stmt *prepare(SmtStore *store, const char *sql)
{
    sqlite3_stmt *statement = NULL;

    check(store, sqlite3_prepare_v2(store->database, sql, -1, &statement, NULL));
    return statement;
}

/* Takes a statement's first step, and frees it. */
static bool run_once(SmtStore *store, sqlite3_stmt *statement)
{
    bool done = check(store, sqlite3_step(statement));

    sqlite3_finalize(statement);
    return done;
}

/* Leaves *value as it is without a row. The query need not use its argument, ?1. */
static bool select_integer(SmtStore *store, const char *sql, int64_t argument, int64_t *value)
{
    sqlite3_stmt *statement = prepare(store, sql);

    if (!statement)
        return false;
    if (sqlite3_bind_parameter_count(statement) > 0)
        sqlite3_bind_int64(statement, 1, argument);

    int result = sqlite3_step(statement);
    bool selected = check(store, result);
    if (result == SQLITE_ROW)
        *value = sqlite3_column_int64(statement, 0);
    sqlite3_finalize(statement);
    return selected;
}

/* Copies the text in a statement's first row, if it has one, and frees the statement. */
static bool select_text(SmtStore *store, sqlite3_stmt *statement, char **value)
{
    int result = sqlite3_step(statement);
    bool selected = check(store, result);

    if (result == SQLITE_ROW) {
        const unsigned char *text = sqlite3_column_text(statement, 0);
        size_t size = (size_t)sqlite3_column_bytes(statement, 0);

        *value = smt_allocate(store->host, size + 1, 1);
        selected = *value;
        if (selected && text)
            memcpy(*value, text, size);
    }
    sqlite3_finalize(statement);
    return selected;
}

/* False, so that it can end a chain of calls of which one failed. */
static bool roll_back(SmtStore *store)
{
    sqlite3_exec(store->database, "ROLLBACK", NULL, NULL, NULL);
    return false;
}

/* Made here, not by SQLite, so that it is private from its first moment. */
static bool create_file(SmtStore *store)
{
    int file = open(store->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (file < 0)
        return errno == EEXIST || refuse_system(store, "Its folder must exist and be writable.");
    close(file);
    return true;
}

static bool connect_to_file(SmtStore *store)
{
    /* An absolute path cannot be one of SQLite's special names, such as ":memory:". */
    char *path = realpath(store->path, NULL);
    struct stat file;

    if (!path)
        return refuse_system(store, errno == ENOENT ? "'smarttrace import' makes a store." : NULL);

    /* SQLite would take a file of one byte for an empty one, and overwrite it. */
    bool connected =
        stat(path, &file) == 0 && S_ISREG(file.st_mode) && file.st_size != 1
            ? check(store, sqlite3_open_v2(path, &store->database, SQLITE_OPEN_READWRITE, NULL))
            : refuse_foreign(store);
    free(path);

    /* Pages are read once and in order, so a large cache would only cost the phone memory. */
    return connected && check(store, sqlite3_busy_timeout(store->database, BUSY_MILLISECONDS)) &&
           execute(store, "PRAGMA cache_size = -256; PRAGMA synchronous = FULL;"
                          "PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 1048576");
}

static bool draw_device_id(SmtStore *store)
{
    static const char alphabet[] = "0123456789abcdefghjkmnpqrstvwxyz";
    uint8_t random[DEVICE_ID_SIZE];

    if (getrandom(random, sizeof random, 0) != sizeof random)
        return refuse_system(store, "Its device id needs the system's random numbers.");
    for (size_t i = 0; i < sizeof random; i++)
        store->device_id[i] = alphabet[random[i] % (sizeof alphabet - 1)];
    return true;
}

static bool write_schema(SmtStore *store)
{
    char sql[sizeof schema + 200];

    if (chmod(store->path, 0600) != 0)
        return refuse_system(store, "A store must be private to its owner.");
    if (!draw_device_id(store))
        return false;
    sqlite3_snprintf(sizeof sql, sql,
                     "PRAGMA application_id = %d; PRAGMA user_version = %d; %s"
                     "INSERT INTO device VALUES (%Q)",
                     APPLICATION_ID, STORE_VERSION, schema, store->device_id);
    return execute(store, sql);
}

static bool is_blank(SmtStore *store, bool *blank)
{
    int64_t marks = 0;
    bool selected = select_integer(store,
                                   "SELECT application_id OR user_version OR EXISTS (SELECT 1 FROM "
                                   "sqlite_master) FROM pragma_application_id, pragma_user_version",
                                   0, &marks);

    *blank = !marks;
    return selected;
}

/* Looks again under the lock, as two imports may start on the same new file. */
static bool initialise_if_blank(SmtStore *store)
{
    bool blank;

    if (!is_blank(store, &blank))
        return false;
    return !blank || (execute(store, "BEGIN IMMEDIATE") && is_blank(store, &blank) &&
                      (!blank || write_schema(store)) && execute(store, "COMMIT"));
}

static bool check_format(SmtStore *store)
{
    int64_t application = 0;
    int64_t version = 0;

    if (!select_integer(store, "PRAGMA application_id", 0, &application) ||
        !select_integer(store, "PRAGMA user_version", 0, &version))
        return false;
    if (application != APPLICATION_ID)
        return refuse_foreign(store);
    if (version > STORE_VERSION)
        return smt_fail(store->host, SMT_ERROR_MALFORMED,
                        "A newer smarttrace wrote it. Upgrade to open it.",
                        "store %.160s has format version %lld, and this release reads %d",
                        store->path, (long long)version, STORE_VERSION);
    return version == STORE_VERSION || refuse_damaged(store, "format version");
}

static bool read_device_id(SmtStore *store)
{
    sqlite3_stmt *statement = prepare(store, "SELECT id FROM device");
    char *id = NULL;

    if (!statement || !select_text(store, statement, &id))
        return false;

    bool valid = id && strlen(id) == DEVICE_ID_SIZE &&
                 strspn(id, "0123456789abcdefghijklmnopqrstuvwxyz") == DEVICE_ID_SIZE;
    if (valid)
        memcpy(store->device_id, id, sizeof store->device_id);
    smt_free(store->host, id);
    return valid || refuse_damaged(store, "device id");
}

SmtStore *smt_store_open(SmtHost *host, const char *path, SmtStoreMode mode)
{
    size_t path_size = strlen(path) + 1;
    SmtStore *store = smt_allocate(host, 1, sizeof *store + path_size);
    bool create = mode == SMT_STORE_CREATE;

    if (!store)
        return NULL;
    store->host = host;
    store->loaded_version = -1;
    memcpy(store->path, path, path_size);
    if ((create && !create_file(store)) || !connect_to_file(store) ||
        (create && !initialise_if_blank(store)) || !check_format(store) || !read_device_id(store)) {
        smt_store_close(store);
        return NULL;
    }
    /* With a log, an agent answers on during an import. Without one it waits, which also works. */
    sqlite3_exec(store->database, "PRAGMA journal_mode = WAL", NULL, NULL, NULL);
    return store;
}

void smt_store_close(SmtStore *store)
{
    if (!store)
        return;
    sqlite3_close(store->database);
    smt_free(store->host, store);
}

const char *smt_store_device_id(const SmtStore *store)
{
    return store->device_id;
}

bool smt_store_get(SmtStore *store, const char *key, char **value)
{
    sqlite3_stmt *statement = prepare(store, "SELECT value FROM settings WHERE key = ?1");

    *value = NULL;
    if (!statement)
        return false;
    sqlite3_bind_text(statement, 1, key, -1, SQLITE_STATIC);
    return select_text(store, statement, value);
}

bool smt_store_set(SmtStore *store, const char *key, const char *value)
{
    sqlite3_stmt *statement = prepare(store, value ? "REPLACE INTO settings VALUES (?1, ?2)"
                                                   : "DELETE FROM settings WHERE key = ?1");

    if (!statement)
        return roll_back(store);
    sqlite3_bind_text(statement, 1, key, -1, SQLITE_STATIC);
    if (value)
        sqlite3_bind_text(statement, 2, value, -1, SQLITE_STATIC);
    return run_once(store, statement) || roll_back(store);
}

/* The index of the first fix that does not come before this one. */
static size_t find_place(const SmtFix *fixes, size_t count, const SmtFix *fix)
{
    size_t low = 0;

    while (low < count) {
        size_t middle = low + (count - low) / 2;

        if (smt_fix_compare(&fixes[middle], fix) < 0)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

static size_t count_new_fixes(const SmtFix *held, size_t held_count, const SmtFix *batch,
                              size_t count)
{
    size_t next = count > 0 ? find_place(held, held_count, batch) : 0;
    size_t new_count = 0;

    for (size_t i = 0; i < count; i++) {
        while (next < held_count && smt_fix_compare(&held[next], &batch[i]) < 0)
            next++;
        if (next < held_count && smt_fix_compare(&held[next], &batch[i]) == 0)
            next++;
        else
            new_count++;
    }
    return new_count;
}

bool smt_merge_fixes(SmtBuffer *history, const SmtFix *batch, size_t count)
{
    size_t held = history->size / sizeof *batch;
    size_t end = held + count_new_fixes((const SmtFix *)history->data, held, batch, count);

    if (!smt_buffer_extend(history, (end - held) * sizeof *batch))
        return false;

    /* From the back, so that it works in place and stops at the earliest new fix. */
    SmtFix *fixes = (SmtFix *)history->data;
    while (end > held) {
        int order = held > 0 ? smt_fix_compare(&fixes[held - 1], &batch[count - 1]) : -1;

        fixes[--end] = order >= 0 ? fixes[held - 1] : batch[count - 1];
        held -= order >= 0;
        count -= order <= 0;
    }
    return true;
}

/* Appends the fixes of the page in a row of (first_time, fix_count, trace). */
static bool unpack_page(SmtStore *store, sqlite3_stmt *row, SmtBuffer *fixes)
{
    const void *bytes = sqlite3_column_blob(row, 2);
    SmtTrace trace;

    if (!smt_trace_open(&trace, store->host, bytes, (size_t)sqlite3_column_bytes(row, 2)) ||
        !smt_trace_fixes(&trace, fixes))
        return store->host->status == SMT_ERROR_MALFORMED && refuse_damaged(store, "page");
    return (trace.summary.first_time == sqlite3_column_int64(row, 0) &&
            trace.fix_count == sqlite3_column_int64(row, 1)) ||
           refuse_damaged(store, "page");
}

/* Reads the page that a time falls in, which is the first page for a time before all. */
static bool read_page_at(SmtStore *store, int64_t time, SmtBuffer *fixes)
{
    sqlite3_stmt *statement =
        prepare(store, "SELECT first_time, fix_count, trace FROM pages WHERE first_time = coalesce("
                       "(SELECT max(first_time) FROM pages WHERE first_time <= ?1),"
                       "(SELECT min(first_time) FROM pages))");

    if (!statement)
        return false;
    sqlite3_bind_int64(statement, 1, time);

    int result = sqlite3_step(statement);
    bool read = result == SQLITE_ROW ? unpack_page(store, statement, fixes) : check(store, result);
    sqlite3_finalize(statement);
    return read;
}

static bool delete_page(SmtStore *store, int64_t first_time)
{
    int64_t unused;

    return select_integer(store, "DELETE FROM pages WHERE first_time = ?1", first_time, &unused);
}

/* A page is not cut into trips: only the whole history tells where they start. */
static bool write_page(SmtStore *store, const SmtFix *fixes, size_t count)
{
    SmtBuffer trace;

    if (!smt_trace_build(store->host, fixes, count, SMT_ENDLESS_GAP, &trace))
        return false;

    sqlite3_stmt *statement = prepare(store, "INSERT INTO pages VALUES (?1, ?2, ?3)");
    if (statement) {
        sqlite3_bind_int64(statement, 1, fixes->time);
        sqlite3_bind_int64(statement, 2, (int64_t)count);
        sqlite3_bind_blob64(statement, 3, trace.data, trace.size, SQLITE_STATIC);
    }

    bool written = statement && run_once(store, statement);
    smt_buffer_free(&trace);
    return written;
}

/* Moves a cut past fixes of equal time, which must share a page. */
static size_t cut_between_times(const SmtFix *fixes, size_t count, size_t cut)
{
    while (cut < count && fixes[cut].time == fixes[cut - 1].time)
        cut++;
    return cut;
}

/* Pages come out equal in size, or fixes added in the middle would leave slivers behind. */
static bool write_pages(SmtStore *store, const SmtFix *fixes, size_t count)
{
    while (count > 0) {
        size_t pages = (count + PAGE_FIXES - 1) / PAGE_FIXES;
        size_t size = cut_between_times(fixes, count, (count + pages - 1) / pages);

        if (!write_page(store, fixes, size))
            return false;
        fixes += size;
        count -= size;
    }
    return true;
}

bool smt_refuse_full_store(SmtHost *host)
{
    return smt_fail(host, SMT_ERROR_LIMIT, full_hint, "a store cannot hold more than %d fixes",
                    SMT_MAX_FIXES);
}

/* Merges as many of the first fixes as belong to one page, and lowers the count to those. */
static bool merge_into_page(SmtStore *store, const SmtFix *fixes, size_t *count, SmtBuffer *page)
{
    SmtFix next_page = {INT64_MAX, INT32_MIN, INT32_MIN};

    page->size = 0;
    if (!read_page_at(store, fixes->time, page))
        return false;

    size_t held = page->size / sizeof *fixes;
    int64_t first_time = held > 0 ? ((const SmtFix *)page->data)->time : fixes->time;
    if (!select_integer(store,
                        "SELECT first_time FROM pages WHERE first_time > ?1 ORDER BY 1 LIMIT 1",
                        first_time, &next_page.time))
        return false;
    *count = find_place(fixes, *count, &next_page);
    if (*count == 0)
        return refuse_damaged(store, "page");
    *count = cut_between_times(fixes, *count, SMT_MIN(*count, MERGE_FIXES));
    if (!smt_merge_fixes(page, fixes, *count))
        return false;

    size_t merged = page->size / sizeof *fixes;
    store->fix_count += (int64_t)(merged - held);
    if (store->fix_count > SMT_MAX_FIXES)
        return smt_refuse_full_store(store->host);
    return merged == held ||
           (delete_page(store, first_time) && write_pages(store, (SmtFix *)page->data, merged));
}

static bool check_batch(SmtStore *store, const SmtFix *fixes, size_t count)
{
    if (sqlite3_get_autocommit(store->database))
        return smt_fail(store->host, SMT_ERROR_ARGUMENT, NULL,
                        "fixes can be added only between begin and commit");
    for (size_t i = 1; i < count; i++) {
        if (smt_fix_compare(&fixes[i - 1], &fixes[i]) > 0)
            return smt_fail(store->host, SMT_ERROR_ARGUMENT, NULL,
                            "fix %zu of the batch is out of order", i + 1);
    }
    return true;
}

bool smt_store_add(SmtStore *store, const SmtFix *fixes, size_t count, size_t *added)
{
    SmtBuffer page = {.host = store->host};
    int64_t before = store->fix_count;
    bool going = check_batch(store, fixes, count);

    for (size_t done = 0, taken = 0; going && done < count; done += taken) {
        taken = count - done;
        going = merge_into_page(store, fixes + done, &taken, &page);
    }
    smt_buffer_free(&page);
    *added = going ? (size_t)(store->fix_count - before) : 0;
    return going || roll_back(store);
}

static bool add_pages(SmtStore *store, sqlite3_stmt *pages, SmtBuilder *builder)
{
    SmtBuffer page = {.host = store->host};
    int result = SQLITE_OK;
    bool going = true;

    while (going && (result = sqlite3_step(pages)) == SQLITE_ROW) {
        page.size = 0;
        going = unpack_page(store, pages, &page);
        for (size_t i = 0; going && i < page.size / sizeof(SmtFix); i++)
            going = smt_builder_add(builder, (const SmtFix *)page.data + i) ||
                    (store->host->status == SMT_ERROR_MALFORMED &&
                     refuse_damaged(store, "order of fixes"));
    }
    smt_buffer_free(&page);
    return going && check(store, result);
}

static bool build_history(SmtStore *store, SmtBuffer *trace)
{
    sqlite3_stmt *pages =
        prepare(store, "SELECT first_time, fix_count, trace FROM pages ORDER BY first_time");
    SmtBuilder builder;

    smt_builder_init(&builder, store->host, true, SMT_DEFAULT_MAX_GAP);

    bool built = pages && add_pages(store, pages, &builder) && smt_builder_finish(&builder, trace);
    smt_builder_free(&builder);
    sqlite3_finalize(pages);
    return built;
}

bool smt_store_begin(SmtStore *store)
{
    return (execute(store, "BEGIN IMMEDIATE") &&
            select_integer(store, "SELECT sum(fix_count) FROM pages", 0, &store->fix_count)) ||
           roll_back(store);
}

/* Millions of very short trips can pass the limit in bytes before the one in fixes. */
static bool check_loadable(SmtStore *store)
{
    SmtBuffer trace = {.host = store->host};

    if (SMT_TRACE_HEADER_SIZE + store->fix_count * MAX_BYTES_PER_FIX <= SMT_MAX_TRACE_SIZE)
        return true;

    bool loadable = build_history(store, &trace);
    smt_buffer_free(&trace);
    if (!loadable && store->host->status == SMT_ERROR_LIMIT)
        store->host->hint = full_hint;
    return loadable;
}

bool smt_store_commit(SmtStore *store)
{
    if (!check_loadable(store) || !execute(store, "COMMIT"))
        return roll_back(store);

    /* While an agent has the store open, nothing else would move the log into the main file. */
    sqlite3_wal_checkpoint(store->database, NULL);
    return true;
}

bool smt_store_load(SmtStore *store, SmtBuffer *trace)
{
    int64_t version = 0;

    /* The version comes first: a commit in between then costs a reload, and is never missed. */
    *trace = (SmtBuffer){.host = store->host};
    if (!select_integer(store, "PRAGMA data_version", 0, &version) || !build_history(store, trace))
        return false;
    store->loaded_version = version;
    return true;
}

bool smt_store_changed(SmtStore *store, bool *changed)
{
    int64_t version = 0;
    bool selected = select_integer(store, "PRAGMA data_version", 0, &version);

    *changed = selected && version != store->loaded_version;
    return selected;
}
