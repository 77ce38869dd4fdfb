/* The CSV and GeoLife readers, and their parsers of numbers and times. */
#include <stdlib.h>
#include <time.h>

#include "formats/format.h"
#include "support/target.h"

/* How much the line reader takes at a time. */
#define WINDOW_SIZE 65536

static void put_csv_row(SmtBuffer *file, const SmtFix *fix, const char *separator, bool unix_time)
{
    if (unix_time)
        smt_put_decimal(file, fix->time, 3);
    else
        smt_put_time(file, fix->time);
    smt_put_string(file, separator);
    smt_put_decimal(file, fix->lon, 7);
    smt_put_string(file, separator);
    smt_put_decimal(file, fix->lat, 7);
}

static void put_csv(SmtBuffer *file, const SmtFix *fixes, size_t count)
{
    static const char *const separators[] = {",", ";", "\t", "|"};
    static const char *const devices[] = {"a", "\"b,\"\"c\"\"\"", "\"two\nlines\""};
    const char *mark = separators[random_below(COUNT_OF(separators))];
    const char *ending = one_in(2) ? "\n" : "\r\n";
    bool unix_time = one_in(3);

    smt_put_string(file, one_in(4) ? "\xef\xbb\xbfMy trips\n" : "");
    smt_put_format(file, "Time (UTC)%slon%slat%s%s", mark, mark, mark, one_in(4) ? "id" : "device");
    for (size_t i = 0; i < count; i++) {
        smt_put_string(file, ending);
        put_csv_row(file, &fixes[i], mark, unix_time);
        smt_put_format(file, "%s%s", mark, devices[random_below(COUNT_OF(devices))]);
    }
}

/* With a header, these rows are also CSV that keeps date and time apart. */
static void put_plt(SmtBuffer *file, const SmtFix *fixes, size_t count)
{
    smt_put_string(file, one_in(2) ? "Geolife trajectory\nWGS 84\n" : "lat,lon,,,,date,time\n");
    for (size_t i = 0; i < count; i++) {
        smt_put_decimal(file, fixes[i].lat, 7);
        smt_put_string(file, ",");
        smt_put_decimal(file, fixes[i].lon, 7);
        smt_put_string(file, ",0,492,39744.1,");

        size_t date = file->size;
        smt_put_time(file, fixes[i].time);
        file->data[date + strlen("2024-06-15")] = ',';
        file->data[file->size - 1] = '\n';
    }
}

void put_seed(SmtBuffer *seed, const Scene *scene)
{
    const SmtFix *fixes = scene->history.fixes;

    if (one_in(6))
        smt_put_decimal(seed, fixes->lon, 7);
    else if (one_in(5))
        smt_put_time(seed, fixes->time);
    else
        (one_in(3) ? put_plt : put_csv)(seed, fixes, SMT_MIN(scene->history.count, 5));
}

static bool keep_fix(SmtReading *reading, const char *device, const SmtFix *fix)
{
    assert_true(device[0] != '\0');
    assert_succeeds(smt_fix_check(&test_host, fix));
    smt_put_bytes(reading->sink.context, fix, sizeof *fix);
    return true;
}

static void warn(const SmtReading *reading, const char *consequence)
{
    assert_true(reading->host->message[0] != '\0');
}

static SmtBuffer read_fixes(SmtFormatReader read, const SmtBuffer *file, SmtClock clock)
{
    SmtBuffer fixes = new_buffer();
    SmtReading reading = {&test_host,
                          &(SmtReadOptions){.clock = clock},
                          {keep_fix, .context = &fixes},
                          warn,
                          .device = "file"};
    FILE *stream = fmemopen(file->data, file->size, "r");

    assert_non_null(stream);
    test_host.message[0] = '\0';
    if (!read(&reading, stream))
        assert_refusal();
    assert_int_equal(reading.fixes * sizeof(SmtFix), fixes.size);
    fclose(stream);
    return fixes;
}

/* Frees the file. */
static void assert_reads_as(SmtFormatReader read, SmtBuffer *file, SmtClock clock,
                            const SmtBuffer *expected)
{
    SmtBuffer fixes = read_fixes(read, file, clock);

    assert_same_bytes(&fixes, expected);
    smt_buffer_free(&fixes);
    smt_buffer_free(file);
}

static void check_reader(SmtFormatReader read, const SmtBuffer *input, SmtClock clock)
{
    SmtBuffer fixes = read_fixes(read, input, clock);
    SmtBuffer file = new_buffer();

    /* What convert prints can be read again. */
    smt_put_string(&file, "time,lon,lat\n");
    for (size_t i = 0; i < fixes.size / sizeof(SmtFix); i++) {
        put_csv_row(&file, (const SmtFix *)fixes.data + i, ",", false);
        smt_put_string(&file, "\n");
    }
    assert_reads_as(smt_read_csv, &file, clock, &fixes);

    /* A long blank line moves the end of the first read into the input. */
    if (choice_below(16) == 0) {
        size_t blanks = WINDOW_SIZE - 1 - choice_below(SMT_MIN(input->size, WINDOW_SIZE));

        memset(smt_buffer_extend(&file, blanks), ' ', blanks);
        smt_put_string(&file, "\n");
        smt_put_bytes(&file, input->data, input->size);
        assert_reads_as(read, &file, clock, &fixes);
    }
    smt_buffer_free(&fixes);
}

/* The readers' buffers have room to spare, so only here does ASan see a read past a cell. */
static void check_values(const SmtBuffer *input, SmtClock clock)
{
    SmtText cell = {(const char *)input->data, input->size};
    char *text = input_as_text(input);
    char *end;
    double degrees = strtod(text, &end);
    SmtFix fix = {0};
    SmtFix expected;

    if (smt_parse_position(&test_host, cell, (SmtText){"0", 1}, &fix) && end == text + cell.size) {
        assert_succeeds(smt_fix_set_degrees(&test_host, &expected, degrees, 0));
        assert_int_equal(fix.lon, expected.lon);
    }
    if (smt_parse_time(&test_host, cell, clock, &fix) >= SMT_TIME_CALENDAR)
        assert_succeeds(smt_fix_check(&test_host, &fix));
    else
        assert_refusal();
    smt_free(&test_host, text);
}

void try_input(const SmtBuffer *input)
{
    static const SmtClock clocks[] = {
        {SMT_CLOCK_UNKNOWN, 0}, {SMT_CLOCK_FIXED, -18000}, {SMT_CLOCK_LOCAL, 0}};
    SmtClock clock = clocks[choice_below(COUNT_OF(clocks))];

    if (input->size == 0)
        return;
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    tzset();
    check_values(input, clock);
    check_reader(smt_read_csv, input, clock);
    check_reader(smt_read_plt, input, clock);
}
