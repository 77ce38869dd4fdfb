#include "cli/input.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "formats/walk.h"

/* The C library takes a zone that it does not know for UTC, without a word. */
static bool zone_exists(const char *zone)
{
    const char *folder = getenv("TZDIR");
    char path[PATH_MAX];
    char magic[4];

    snprintf(path, sizeof path, "%s/%s", folder && *folder ? folder : "/usr/share/zoneinfo", zone);

    FILE *file = fopen(path, "rbe");
    if (!file)
        return false;

    bool exists = fread(magic, sizeof magic, 1, file) == 1 && memcmp(magic, "TZif", 4) == 0;
    fclose(file);
    return exists && *zone != '/';
}

static SmtClock choose_clock(const SmtCommand *command, const char *zone)
{
    int offset;

    if (smt_parse_offset((SmtText){zone, strlen(zone)}, &offset))
        return (SmtClock){SMT_CLOCK_FIXED, offset};
    if (!zone_exists(zone) || setenv("TZ", zone, 1) != 0)
        smt_usage_error(command,
                        "unknown time zone \"%s\": give UTC, an offset such as +05:30, or a name "
                        "from the tzdata package such as Europe/Oslo",
                        zone);
    tzset();
    return (SmtClock){.kind = SMT_CLOCK_LOCAL};
}

void smt_take_input_option(const SmtCommand *command, int option, SmtReadOptions *options)
{
    if (option == SMT_OPTION_TIME_ZONE)
        options->clock = choose_clock(command, optarg);
    else
        options->columns[option - SMT_OPTION_COLUMN] = optarg;
}

static void warn(const SmtReading *reading, const char *consequence)
{
    static const char *last_hint;
    const SmtHost *host = reading->host;
    const char *hint = consequence && host->hint == last_hint ? NULL : host->hint;
    char line[32] = "";

    last_hint = host->hint;
    if (!reading->path) {
        smt_report_failure(host);
        return;
    }
    if (reading->line > 0)
        snprintf(line, sizeof line, ":%llu", (unsigned long long)reading->line);
    smt_complain(hint, "%s%s: %s%s%s", reading->path, line, consequence ? consequence : "",
                 consequence ? ": " : "", host->message);
}

static void report_omissions(const SmtReading *reading)
{
    if (reading->skipped_rows > 0)
        smt_complain(NULL, "skipped %llu bad row%s", SMT_COUNTED(reading->skipped_rows, "s"));
    if (reading->skipped_files > 0)
        smt_complain(NULL, "skipped %llu unreadable file%s",
                     SMT_COUNTED(reading->skipped_files, "s"));
    if (reading->other_files > 1)
        smt_complain(NULL, "passed over %llu files of other kinds",
                     (unsigned long long)reading->other_files);
}

bool smt_read_input(SmtReading *reading, char *const *paths)
{
    reading->warn = warn;
    for (; *paths; paths++) {
        if (!smt_read_path(reading, *paths))
            return false;
    }
    report_omissions(reading);
    if (reading->fixes > 0)
        return true;
    if (reading->skipped_rows > 0)
        smt_complain(NULL, "no fixes were read: every row was skipped, for the reasons above");
    else if (reading->files > 0)
        smt_complain(NULL, "no fixes were read: the input has no rows of data");
    else
        smt_complain(NULL, "no fixes were read: found no readable .csv, .tsv or .plt file");
    return false;
}
