/* smarttrace gtfs: prints an agency's feed as a psql script that creates a table of routes. */
#include <locale.h>
#include <stdlib.h>

#include "cli/common/command.h"
#include "cli/gtfs/script.h"

#define MAX_IDENTIFIER_SIZE 63

static void print_feed_error(const SmtGtfsReader *reader, const char *consequence)
{
    char location[64] = "";

    if (reader->file)
        snprintf(location, sizeof location, reader->line ? "/%s:%llu" : "/%s", reader->file,
                 (unsigned long long)reader->line);
    smt_print_error(reader->host->hint, "%s%s: %s%s%s", reader->source.path, location, consequence,
                    *consequence ? ": " : "", reader->host->message);
}

static void print_outcomes(const size_t *outcomes)
{
    static const char *const texts[SMT_FIT_OUTCOME_COUNT] = {
        [SMT_FIT_TURNED] = "whose shape ran against the stops, and was turned",
        [SMT_FIT_CUT] = "whose shape was cut to run from the first stop to the last",
        [SMT_FIT_STRAY_STOPS] = "with stops that are far from the shape, or out of order along it",
        [SMT_FIT_REJECTED] = "whose shape misses most of the stops, drawn from stop to stop",
        [SMT_FIT_TANGLED] =
            "whose shape passes the stops too often to be fitted, and is kept whole",
    };

    for (size_t i = 0; i < SMT_FIT_OUTCOME_COUNT; i++) {
        if (outcomes[i] > 0)
            smt_print_error(NULL, "%llu row%s %s", SMT_COUNTED(outcomes[i], "s"), texts[i]);
    }
}

static void print_summary(const SmtGtfsFeed *feed, const SmtGtfsPattern *patterns, size_t count)
{
    size_t routes = 0, shapeless = 0, stopless = 0;

    for (size_t i = 0; i < count; i++) {
        routes += i == 0 || patterns[i].route != patterns[i - 1].route;
        shapeless += !patterns[i].shape;
        stopless += !patterns[i].stops;
    }

    size_t left_out = feed->routes.records.count - routes;
    smt_print_error(NULL, "%llu row%s for %llu route%s, from %llu trip%s", SMT_COUNTED(count, "s"),
                    SMT_COUNTED(routes, "s"), SMT_COUNTED(feed->trips.records.count, "s"));
    if (feed->reader->skipped_rows > 0)
        smt_print_error(NULL, "skipped %llu bad row%s",
                        SMT_COUNTED(feed->reader->skipped_rows, "s"));
    if (feed->flex_rows > 0)
        smt_print_error(NULL, "%llu stop time%s in on-demand zones (GTFS-Flex), which have no line",
                        SMT_COUNTED(feed->flex_rows, "s"));
    if (feed->unlisted_trips > 0)
        smt_print_error(
            "Such a trip counts as running on one day, so its pattern may rank too low.",
            "%llu trip%s with a service_id that no calendar lists",
            SMT_COUNTED(feed->unlisted_trips, "s"));
    if (left_out > 0)
        smt_print_error(NULL, "%llu route%s left out, with no trip that has a shape or two stops",
                        SMT_COUNTED(left_out, "s"));
    if (shapeless > 0)
        smt_print_error("Such a line cuts corners, so search it with a wider epsilon.",
                        "%llu row%s without a shape in shapes.txt, drawn from stop to stop",
                        SMT_COUNTED(shapeless, "s"));
    if (stopless > 0)
        smt_print_error(NULL, "%llu row%s without stops, for lack of them in stop_times.txt",
                        SMT_COUNTED(stopless, "s"));
}

/* Nothing is printed until the whole feed has been read. */
static int convert(const char *path, const SmtGtfsTarget *target, bool all_patterns)
{
    SmtHost host = smt_heap_host();
    SmtGtfsReader reader = {.host = &host, .warn = print_feed_error};
    SmtGtfsFeed feed = {0};
    SmtGtfsPatternArray chosen = {.host = &host};
    bool read = smt_gtfs_open(&reader.source, &host, path) && smt_gtfs_load(&feed, &reader) &&
                smt_gtfs_choose_patterns(&feed, all_patterns, &chosen) &&
                smt_gtfs_load_shapes(&feed);
    const SmtGtfsPattern *patterns = chosen.items;
    size_t count = chosen.count;
    size_t outcomes[SMT_FIT_OUTCOME_COUNT] = {0};
    bool written = read && smt_gtfs_write_script(&host, target, patterns, count, outcomes, stdout);

    if (written) {
        print_summary(&feed, patterns, count);
        print_outcomes(outcomes);
    } else if (read) {
        smt_report_failure(&host);
    } else {
        print_feed_error(&reader, "");
    }
    smt_array_free(&chosen);
    smt_gtfs_free(&feed);
    return written ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void parse_table_name(const SmtCommand *command, const char *name, SmtGtfsTarget *target)
{
    const char *dot = strchr(name, '.');
    const char *table = dot ? dot + 1 : name;

    target->schema = (SmtText){name, dot ? (size_t)(dot - name) : 0};
    target->table = (SmtText){table, strlen(table)};
    if (dot == name || !*table || mbstowcs(NULL, name, 0) == (size_t)-1 ||
        SMT_MAX(target->schema.size, target->table.size) > MAX_IDENTIFIER_SIZE)
        smt_usage_error(
            command,
            "--table must be NAME or SCHEMA.NAME, each of 1 to %d bytes of UTF-8, got \"%s\"",
            MAX_IDENTIFIER_SIZE, name);
}

static int run(int argc, char **argv)
{
    static const struct option long_options[] = {{"table", required_argument, NULL, 't'},
                                                 {"replace", no_argument, NULL, 'r'},
                                                 {"all-patterns", no_argument, NULL, 'a'},
                                                 SMT_LAST_OPTIONS};
    const SmtCommand *command = &smt_gtfs_command;
    SmtGtfsTarget target = {0};
    const char *table = "routes";
    bool all_patterns = false;

    for (int option; (option = smt_next_option(command, argc, argv, long_options)) != -1;) {
        table = option == 't' ? optarg : table;
        target.replace |= option == 'r';
        all_patterns |= option == 'a';
    }
    smt_require_operand(command, argv[optind], "feed");
    smt_refuse_operands(command, argv + optind + 1);

    /* A feed's text and the names in its zip are UTF-8, whatever the user's locale is. */
    if (!setlocale(LC_CTYPE, "C.UTF-8")) {
        smt_print_error(NULL, "the system lacks the locale C.UTF-8");
        return EXIT_FAILURE;
    }
    parse_table_name(command, table, &target);
    return convert(argv[optind], &target, all_patterns);
}

/* clang-format off */
static const char help[] =
    "Usage: smarttrace gtfs FEED [OPTION]...\n\n"
    "Prints a psql script that creates a table with a row for each route and direction.\n"
    "A row holds the route's names and mode, and the line and stops of its most frequent\n"
    "pattern (sequence of stops). The line runs from the first stop to the last. FEED is\n"
    "a GTFS zip file or folder.\n\n"
    "  smarttrace gtfs feed.zip | psql\n\n"
    "  --table NAME          the table to create, or SCHEMA.NAME [routes]\n"
    "  --replace             replace the rows if the table already exists\n"
    "  --all-patterns        also add a row for each branch, short run and other variant\n";
/* clang-format on */

const SmtCommand smt_gtfs_command = {
    .name = "gtfs",
    .summary = "print a GTFS feed as a table of routes, for psql",
    .help = help,
    .run = run,
};
