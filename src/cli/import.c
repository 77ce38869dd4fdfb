/* smarttrace import: adds the user's files to a phone's store, all of them or none. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/common/command.h"
#include "cli/common/histories.h"
#include "cli/common/input.h"
#include "cli/common/runs.h"
#include "core/trace/builder.h"

/*
 * Files wait in memory, packed, until all are read or they reach this size. Only then is the store
 * locked, because an agent cannot answer while it cannot write its log.
 */
#define MAX_PENDING_BYTES (16 << 20)

/* A file with more fixes than this is added in parts, as if it were several files. */
#define PART_FIXES ((size_t)1 << 20)

typedef struct {
    const char *store_path;
    const char *chosen_device; /* the value of --device, or NULL */
    SmtStore *store;           /* opened late, so that a mistyped command creates no store */
    SmtBuffer pending; /* the files not yet stored, each as a size_t and a trace of that size */

    SmtFixArray fixes;     /* the fixes of the current file, or of its current part */
    SmtBuffer file_device; /* the device of the current file's first fix */
    SmtBuffer person;      /* the first name that says whose a file is */
    uint64_t added;
    uint64_t duplicates; /* the fixes that the store already had */
    uint64_t of_other_devices;
} Import;

/* Imports the files as GPS fixes or as Wi-Fi scans, and returns the exit status. */
typedef int (*ImportFiles)(SmtHost *host, Import *import, const SmtReadOptions *options,
                           char *const *paths);

static const char *const one_phone_hint =
    "A store holds one phone. Pick one with --device NAME, or take all rows as one "
    "phone with --device-column ''.";

static bool check_one_device(Import *import, const char *device)
{
    SmtBuffer *first = &import->file_device;

    if (first->size == 0) {
        smt_put_bytes(first, device, strlen(device) + 1);
        return !first->failed;
    }
    return strcmp((char *)first->data, device) == 0 ||
           smt_fail(first->host, SMT_ERROR_ARGUMENT, one_phone_hint,
                    "the file holds several devices, such as \"%.60s\" and \"%.60s\"",
                    (char *)first->data, device);
}

/*
 * A name with four digits in a row is taken for a date or a serial number, and for nobody's name.
 */
static bool may_name_person(const char *name, size_t size)
{
    size_t digits = 0;

    for (size_t i = 0; i < size && digits < 4; i++)
        digits = isdigit((unsigned char)name[i]) ? digits + 1 : 0;
    return size > 0 && digits < 4;
}

/* Returns the name that says whose a fix is, which is empty if none does. */
static SmtText person_of(const SmtReading *reading, const char *device)
{
    size_t size = strlen(device);

    if (reading->in_export || strcmp(device, reading->device) != 0 || may_name_person(device, size))
        return (SmtText){device, size};

    /* Files that are named after their dates belong to the nearest folder that is not. */
    for (const char *end = reading->path ? strrchr(reading->path, '/') : NULL; end;) {
        const char *slash = memrchr(reading->path, '/', (size_t)(end - reading->path));
        const char *name = slash ? slash + 1 : reading->path;

        if (*name != '.' && may_name_person(name, (size_t)(end - name)))
            return (SmtText){name, (size_t)(end - name)};
        end = slash;
    }
    return (SmtText){"", 0};
}

/* Warns when files that may be of different people go into one store. */
static bool note_other_person(SmtReading *reading, SmtBuffer *first, const char *device)
{
    SmtText person = person_of(reading, device);

    if (person.size == 0)
        return true;
    if (first->size == 0) {
        smt_put_bytes(first, person.start, person.size);
    } else if (first->size != person.size || memcmp(first->data, person.start, person.size) != 0) {
        smt_set_error(
            reading->host, SMT_OK,
            "A store holds one phone. If they are different people, import each into a new store.",
            "\"%.*s\" and \"%.*s\" both go into the store, as one person",
            (int)SMT_MIN(first->size, 60), (char *)first->data, (int)SMT_MIN(person.size, 60),
            person.start);
        smt_warn_once(reading, SMT_WARNING_SEVERAL_PEOPLE);
    }
    return !first->failed;
}

static bool add_fixes(Import *import)
{
    size_t count = import->fixes.count;
    size_t added;

    if (!smt_store_add(import->store, import->fixes.items, count, &added))
        return false;
    import->added += added;
    import->duplicates += count - added;
    import->fixes.count = 0;
    return true;
}

static bool pack_fixes(SmtHost *host, Import *import)
{
    SmtBuffer trace;

    if (!smt_trace_build(host, import->fixes.items, import->fixes.count, SMT_UNLIMITED_GAP, &trace))
        return false;
    smt_put_bytes(&import->pending, &trace.size, sizeof trace.size);
    smt_put_bytes(&import->pending, trace.data, trace.size);
    smt_buffer_free(&trace);
    import->fixes.count = 0;
    return !import->pending.failed;
}

/* Opens and locks the store, and adds the pending files to it. */
static bool open_store(SmtHost *host, Import *import)
{
    import->store = smt_store_open(host, import->store_path, SMT_STORE_CREATE);

    bool ok = import->store && smt_store_begin(import->store);
    for (size_t at = 0, size; ok && at < import->pending.size; at += sizeof size + size) {
        SmtTrace trace;

        memcpy(&size, import->pending.data + at, sizeof size);
        ok = smt_trace_open(&trace, host, import->pending.data + at + sizeof size, size) &&
             smt_trace_fixes(&trace, &import->fixes) && add_fixes(import);
    }
    smt_buffer_free(&import->pending);
    return ok;
}

static bool add_part(SmtReading *reading)
{
    Import *import = reading->sink.context;
    SmtHost *host = reading->host;

    if (import->fixes.count == 0)
        return true;
    smt_sort_fixes(import->fixes.items, import->fixes.count);
    if (import->store ? add_fixes(import)
                      : pack_fixes(host, import) &&
                            (import->pending.size < MAX_PENDING_BYTES || open_store(host, import)))
        return true;
    reading->path = NULL; /* The error is the store's, so its message names no input file. */
    return false;
}

static bool keep_fix(SmtReading *reading, const char *device, const SmtFix *fix)
{
    Import *import = reading->sink.context;
    size_t count = import->fixes.count;

    if (import->chosen_device && strcmp(device, import->chosen_device) != 0) {
        import->of_other_devices++;
        return true;
    }
    if (import->file_device.size == 0 && !note_other_person(reading, &import->person, device))
        return false;
    /*
     * A large file is cut into parts between fixes of different times if possible. Copies of a fix
     * in a later part would be skipped as already stored.
     */
    if (count >= PART_FIXES &&
        (count == 2 * PART_FIXES || import->fixes.items[count - 1].time != fix->time) &&
        !add_part(reading))
        return false;
    return smt_array_push(&import->fixes, *fix) && check_one_device(import, device);
}

static bool add_file(SmtReading *reading)
{
    Import *import = reading->sink.context;

    import->file_device.size = 0;
    return add_part(reading);
}

static void print_summary(const Import *import, const SmtReading *reading)
{
    printf("added %llu fix%s from %llu file%s to %s; %llu already there; %llu bad row%s skipped",
           SMT_COUNTED(import->added, "es"), SMT_COUNTED(reading->files, "s"), import->store_path,
           (unsigned long long)import->duplicates, SMT_COUNTED(reading->skipped_rows, "s"));
    if (reading->skipped_files > 0)
        printf("; %llu unreadable file%s skipped", SMT_COUNTED(reading->skipped_files, "s"));
    if (reading->partial_files > 0)
        printf("; %llu file%s read only in part", SMT_COUNTED(reading->partial_files, "s"));
    if (import->of_other_devices > 0)
        printf("; %llu fix%s of other devices left out",
               SMT_COUNTED(import->of_other_devices, "es"));
    putchar('\n');
}

static int import_fixes(SmtHost *host, Import *import, const SmtReadOptions *options,
                        char *const *paths)
{
    SmtReading reading = {.host = host,
                          .options = options,
                          .sink = {.fix = keep_fix, .end_file = add_file, .context = import}};

    if (!smt_read_input_fixes(&reading, paths)) {
        if (import->added > 0 || import->pending.size > 0)
            smt_print_error(NULL, "nothing was added to %s", import->store_path);
        return EXIT_FAILURE;
    }
    if (!import->store && import->pending.size == 0) {
        smt_print_error("'smarttrace convert' shows the devices' names in its first column.",
                        "no fixes of device \"%s\" among the %llu that were read",
                        import->chosen_device, (unsigned long long)reading.fixes);
        return EXIT_FAILURE;
    }
    if (!(import->store || open_store(host, import)) || !smt_store_commit(import->store))
        return smt_report_failure(host);

    SmtLosses losses = smt_store_take_losses(import->store);
    import->duplicates -= losses.skipped.echoes + losses.skipped.conflicts;
    print_summary(import, &reading);
    smt_report_left_out(losses.skipped);
    if (losses.erased.echoes > 0)
        smt_print_error(NULL, "replaced %llu stored fix%s by a denser recording of the same ride",
                        SMT_COUNTED(losses.erased.echoes, "es"));
    if (losses.erased.conflicts > 0)
        smt_print_error(NULL,
                        "replaced %llu stored fix%s at times when a new file has the device "
                        "travelling elsewhere",
                        SMT_COUNTED(losses.erased.conflicts, "es"));
    return smt_erase_expired(import->store) ? EXIT_SUCCESS : smt_report_failure(host);
}

static bool check_one_phone(const SmtHistories *histories, const char *chosen)
{
    if (histories->count == 0)
        return smt_fail(histories->host, SMT_ERROR_ARGUMENT, NULL, "no scans of device \"%.60s\"",
                        chosen);
    return histories->count == 1 || smt_fail(histories->host, SMT_ERROR_ARGUMENT, one_phone_hint,
                                             "the scans are of several devices, such as \"%.60s\"",
                                             histories->items[1].device);
}

static int import_scans(SmtHost *host, Import *import, const SmtReadOptions *options,
                        char *const *paths)
{
    const char *store_path = import->store_path;
    const char *device = import->chosen_device;
    SmtHistories histories;
    size_t added = 0;

    if (!smt_load_phone_scans(host, options, paths, device, &histories))
        return EXIT_FAILURE;

    SmtStore *store = import->store = check_one_phone(&histories, device)
                                          ? smt_store_open(host, store_path, SMT_STORE_CREATE)
                                          : NULL;
    bool done = store && smt_store_begin(store) &&
                smt_wifi_histories.add_to_store(store, histories.items, &added) &&
                smt_store_commit(store);
    if (done)
        printf("added %llu scan%s to %s; %llu already there\n", SMT_COUNTED(added, "s"), store_path,
               (unsigned long long)(histories.sample_count - added));
    done = done && smt_erase_expired(store);
    smt_histories_free(&histories);
    return done ? EXIT_SUCCESS : smt_report_failure(host);
}

static int run(int argc, char **argv)
{
    static const struct option long_options[] = {{"store", required_argument, NULL, 's'},
                                                 {"device", required_argument, NULL, 'd'},
                                                 {"wifi", no_argument, NULL, 'w'},
                                                 SMT_INPUT_OPTIONS,
                                                 SMT_LAST_OPTIONS};
    const SmtCommand *command = &smt_import_command;
    SmtHost host = smt_heap_host();
    Import import = {.pending = {.host = &host},
                     .fixes = {.host = &host},
                     .file_device = {.host = &host},
                     .person = {.host = &host}};
    SmtReadOptions options = {0};
    ImportFiles import_files = import_fixes;

    for (int option; (option = smt_next_option(command, argc, argv, long_options)) != -1;) {
        if (option == 's')
            import.store_path = optarg;
        else if (option == 'w')
            import_files = import_scans;
        else if (option == 'd')
            import.chosen_device = optarg;
        else
            smt_parse_input_option(command, option, &options);
    }
    smt_require_operand(command, argv[optind], "file");
    smt_require_store(command, import.store_path);
    options.keeps_all_devices = import.chosen_device;

    int status = import_files(&host, &import, &options, argv + optind);
    smt_store_close(import.store);
    smt_buffer_free(&import.pending);
    smt_array_free(&import.fixes);
    smt_buffer_free(&import.file_device);
    smt_buffer_free(&import.person);
    return status;
}

/* clang-format off */
static const char help[] =
    "Usage: smarttrace import FILE... --store STORE [OPTION]...\n\n"
    "Adds the fixes in location files to one phone's history. A FILE may be a folder, or\n"
    "- for standard input. Fixes that the store already has are skipped, and an import\n"
    "that fails adds nothing. Of the devices in a Google export, the one that travels is\n"
    "taken.\n\n"
    SMT_NEW_STORE_HELP
    "  --device NAME         import only this device, from files that hold several\n"
    SMT_WIFI_HELP
    "\n"
    SMT_INPUT_HELP;
/* clang-format on */

const SmtCommand smt_import_command = {
    .name = "import",
    .summary = "add location files to a phone's store",
    .help = help,
    .run = run,
};
