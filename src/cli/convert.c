/* smarttrace convert: prints the user's files as one CSV table for psql's \copy. */
#include <csv.h>
#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/common/held_rows.h"
#include "cli/common/input.h"
#include "cli/common/runs.h"

#define FLUSH_SIZE 65536

typedef struct {
    SmtBuffer rows;
    SmtBuffer device; /* the last device name that was accepted, with its NUL */
    SmtBuffer cell;   /* the device name as a CSV cell */
    iconv_t decoder;
    SmtHeldRows held;    /* the rows of devices of which another file may follow */
    bool has_named_rows; /* whether a row has named its device, which may then be in any file */
    bool has_several_paths;
} Output;

/* Device names are checked, because one byte that is not UTF-8 would fail the whole COPY. */
static bool is_utf8(iconv_t decoder, const char *text)
{
    char *rest = (char *)text;
    size_t size = strlen(text);

    while (size > 0) {
        char decoded[256];
        char *space = decoded;
        size_t room = sizeof decoded;

        if (iconv(decoder, &rest, &size, &space, &room) == (size_t)-1 && errno != E2BIG)
            return false;
    }
    return true;
}

static bool check_encoding(SmtHost *host, iconv_t decoder, const char *device)
{
    return is_utf8(decoder, device) ||
           smt_fail(host, SMT_ERROR_MALFORMED,
                    "If the device is named after a file, rename that, and first unpack its "
                    "archive. Otherwise name the file's encoding with --encoding.",
                    "the device's name is not valid UTF-8");
}

static bool check_copy_end(SmtHost *host, const char *device)
{
    /*
     * Such a name is refused, because psql before 18 ends the data at a line of only \. even inside
     * quotes.
     */
    if (strstr(device, "\n\\.\n") || strstr(device, "\n\\.\r"))
        return smt_fail(host, SMT_ERROR_MALFORMED, NULL,
                        "the device's name has a line of only \\. that would end \\copy");
    return true;
}

static void remember_device(Output *output, const char *device)
{
    size_t size = strlen(device);

    output->device.size = output->cell.size = 0;
    smt_put_bytes(&output->device, device, size + 1);
    if (!strpbrk(device, ",\"\r\n\\") && smt_trim((SmtText){device, size}).size == size) {
        smt_put_bytes(&output->cell, device, size);
        return;
    }

    size_t quoted_size = csv_write(NULL, 0, device, size);
    char *quoted = smt_buffer_extend(&output->cell, quoted_size);
    if (quoted)
        csv_write(quoted, quoted_size, device, size);
}

static bool flush_rows(SmtBuffer *rows)
{
    size_t size = rows->size;

    rows->size = 0;
    return (fwrite(rows->data, 1, size, stdout) == size && fflush(stdout) == 0) ||
           smt_fail(rows->host, SMT_ERROR_LIMIT, NULL, "cannot write the output: %s",
                    strerror(errno));
}

static bool is_remembered(const Output *output, const char *device)
{
    return output->device.size > 0 && strcmp((char *)output->device.data, device) == 0;
}

static bool put_row(void *context, const char *device, const SmtFix *fix)
{
    Output *output = context;
    SmtBuffer *rows = &output->rows;

    if (!is_remembered(output, device))
        remember_device(output, device);
    smt_put_bytes(rows, output->cell.data, output->cell.size);
    smt_put_bytes(rows, ",", 1);
    smt_put_time(rows, fix->time);
    smt_put_bytes(rows, ",", 1);
    smt_put_decimal(rows, fix->lon, 7);
    smt_put_bytes(rows, ",", 1);
    smt_put_decimal(rows, fix->lat, 7);
    smt_put_bytes(rows, "\n", 1);
    if (rows->failed || output->device.failed || output->cell.failed)
        return false;
    return rows->size < FLUSH_SIZE || flush_rows(rows);
}

/* An error of the output names no input file. */
static bool fail_output(SmtReading *reading)
{
    reading->path = NULL;
    return false;
}

static bool write_fix(SmtReading *reading, const char *device, const SmtFix *fix)
{
    Output *output = reading->sink.context;

    if (!is_remembered(output, device)) {
        if (!check_encoding(reading->host, output->decoder, device))
            return false;
        if (!check_copy_end(reading->host, device))
            return smt_skip_row(reading);
        output->has_named_rows |= !reading->device || strcmp(device, reading->device) != 0;
        if (!output->has_named_rows && !smt_release_rows(&output->held))
            return fail_output(reading);
        remember_device(output, device);
    }
    if (reading->fixes == 0)
        smt_put_string(&output->rows, "device,time,lon,lat\n");
    return ((output->has_several_paths || reading->in_folder) && !reading->options->keeps_outliers
                ? smt_hold_row(&output->held, device, fix)
                : put_row(output, device, fix)) ||
           fail_output(reading);
}

static bool end_file(SmtReading *reading)
{
    smt_end_held_file(&((Output *)reading->sink.context)->held);
    return true;
}

static int convert(const SmtReadOptions *options, char *const *paths)
{
    SmtHost host = smt_heap_host();
    Output output = {.has_several_paths = paths[1] != NULL,
                     .rows = {.host = &host},
                     .device = {.host = &host},
                     .cell = {.host = &host},
                     .decoder = iconv_open("UTF-32LE", "UTF-8")};
    SmtReading reading = {.host = &host,
                          .options = options,
                          .sink = {.fix = write_fix, .end_file = end_file, .context = &output}};
    int status = EXIT_FAILURE;

    if ((intptr_t)output.decoder == -1) {
        smt_print_error(NULL, "cannot decode UTF-8: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    output.held = smt_new_held_rows(&host, put_row, &output);
    if (isatty(STDOUT_FILENO))
        smt_hide_progress();
    if (smt_read_input_fixes(&reading, paths))
        status = smt_release_rows(&output.held) && flush_rows(&output.rows)
                     ? EXIT_SUCCESS
                     : smt_report_failure(&host);
    if (status == EXIT_SUCCESS)
        smt_print_error(NULL, "read %llu fix%s from %llu file%s", SMT_COUNTED(reading.fixes, "es"),
                        SMT_COUNTED(reading.files, "s"));
    if (status == EXIT_SUCCESS)
        smt_report_left_out(output.held.left_out);
    smt_free_held_rows(&output.held);
    iconv_close(output.decoder);
    smt_buffer_free(&output.rows);
    smt_buffer_free(&output.device);
    smt_buffer_free(&output.cell);
    return status;
}

static int run(int argc, char **argv)
{
    static const struct option long_options[] = {SMT_INPUT_OPTIONS, SMT_LAST_OPTIONS};
    const SmtCommand *command = &smt_convert_command;
    SmtReadOptions options = {.keeps_all_devices = true};

    for (int option; (option = smt_next_option(command, argc, argv, long_options)) != -1;)
        smt_parse_input_option(command, option, &options);
    smt_require_operand(command, argv[optind], "file");
    return convert(&options, argv + optind);
}

/* clang-format off */
static const char help[] =
    "Usage: smarttrace convert FILE... [OPTION]...\n\n"
    "Prints the fixes in location files as CSV with the header device,time,lon,lat, and\n"
    "with times in UTC. A FILE may be a folder, or - for standard input. Each file or\n"
    "subfolder is one device, unless a CSV file has a device column. In psql:\n\n"
    "  \\copy fixes FROM PROGRAM 'smarttrace convert riders/' CSV HEADER\n\n"
    SMT_INPUT_HELP;
/* clang-format on */

const SmtCommand smt_convert_command = {
    .name = "convert",
    .summary = "print location files as one CSV table, for psql's \\copy",
    .help = help,
    .run = run,
};
