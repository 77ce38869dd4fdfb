/*
 * Imports a FIT file, or an XML or JSON file from the tokens that worker/files.ts finds in it. The
 * fixes are collected in memory and stored at the end, so that the phone can answer questions
 * meanwhile, and a file that fails adds nothing.
 */
#include <stdlib.h>

#include "agent/store/store.h"
#include "core/trace/trace.h"
#include "embed/internal.h"
#include "formats/format.h"
#include "formats/json_records.h"
#include "formats/xml_points.h"

typedef struct {
    Smarttrace *agent;
    SmtReadOptions options;
    SmtReading reading;
    SmtXmlPoints xml;
    SmtJsonTokens json;
    SmtFixArray fixes;
    char first_problem[sizeof(SmtHost){0}.message];
    SmtBuffer device; /* the first device that the file names, with its NUL */
    SmtBuffer notes;  /* the readers' notes, each ended by a NUL */
} Import;

#pragma GCC visibility push(default)
Import *import_new(Smarttrace *agent, double now);
bool import_open_element(Import *import, const char *name, const char *lon, const char *lat,
                         const char *name_attribute);
bool import_text(Import *import, const char *text);
bool import_close_element(Import *import);
bool import_open(Import *import, char bracket);
void import_key(Import *import, const char *key);
bool import_value(Import *import, const char *text);
bool import_close(Import *import);
bool import_fit(Import *import, void *bytes, size_t size);
bool import_finish(Import *import);
void import_free(Import *import);
#pragma GCC visibility pop

static SmtText text_of(const char *text)
{
    return (SmtText){text, strlen(text)};
}

/* Refuses a file that names several devices, since the others may belong to other people. */
static bool check_one_device(Import *import, const char *device)
{
    if (strcmp(device, import->reading.device) == 0)
        return true;
    if (import->device.size == 0)
        smt_put_bytes(&import->device, device, strlen(device) + 1);
    if (import->device.failed)
        return false;

    const char *first = (const char *)import->device.data;
    return strcmp(first, device) == 0 ||
           smt_fail(import->reading.host, SMT_ERROR_ARGUMENT, "Export your own device by itself.",
                    "it holds several devices, such as \"%.60s\" and \"%.60s\"", first, device);
}

static bool keep_fix(SmtReading *reading, const char *device, const SmtFix *fix)
{
    Import *import = reading->sink.context;

    if (import->fixes.count == SMT_MAX_FIXES)
        return smt_refuse_full_store(reading->host);
    return check_one_device(import, device) && smt_array_push(&import->fixes, *fix);
}

static void keep_warning(const SmtReading *reading, const char *consequence)
{
    Import *import = reading->sink.context;
    const char *message = reading->host->message;

    if (consequence && strcmp(consequence, "note") == 0)
        smt_put_bytes(&import->notes, message, strlen(message) + 1);
    else if (!*import->first_problem)
        memcpy(import->first_problem, message, sizeof import->first_problem);
}

Import *import_new(Smarttrace *agent, double now)
{
    SmtHost *host = &agent->host;
    Import *import = smt_allocate(host, 1, sizeof *import);

    if (!import)
        return NULL;
    import->agent = agent;
    import->reading = (SmtReading){.host = host,
                                   .options = &import->options,
                                   .sink = {.fix = keep_fix, .context = import},
                                   .warn = keep_warning,
                                   .now = (int64_t)now,
                                   .device = "phone"};
    import->fixes.host = import->device.host = import->notes.host = host;
    smt_xml_init(&import->xml, &import->reading);
    import->json.field = SMT_FIELD_RECORD;
    smt_record_init(&import->json.record, &import->reading);
    return import;
}

bool import_open_element(Import *import, const char *name, const char *lon, const char *lat,
                         const char *name_attribute)
{
    SmtXmlAttributes attributes = {text_of(lon), text_of(lat), text_of(name_attribute)};

    return smt_xml_open(&import->xml, name, &attributes, 0);
}

bool import_text(Import *import, const char *text)
{
    return smt_xml_text(&import->xml, text_of(text));
}

bool import_close_element(Import *import)
{
    return smt_xml_close(&import->xml);
}

bool import_open(Import *import, char bracket)
{
    return smt_json_open(&import->json, bracket);
}

void import_key(Import *import, const char *key)
{
    if (import->json.nesting.depth > 0)
        smt_json_key(&import->json, text_of(key));
}

bool import_value(Import *import, const char *text)
{
    return smt_json_value(&import->json, text_of(text));
}

/*
 * Handles a closing JSON bracket. The page passes on tokens before it checks the grammar, so a
 * bracket with nothing to close is ignored.
 */
bool import_close(Import *import)
{
    return import->json.nesting.depth == 0 || smt_json_close(&import->json);
}

bool import_fit(Import *import, void *bytes, size_t size)
{
    FILE *stream = fmemopen(bytes, size, "rb");

    if (!stream)
        return smt_fail(import->reading.host, SMT_ERROR_LIMIT, NULL, "out of memory");

    bool ok = smt_read_fit(&import->reading, stream);
    fclose(stream);
    return ok;
}

/*
 * Stores the fixes. The result's first row is that of smarttrace_add_fixes and the number of fixes
 * read, the second has the number of bad points and the first problem, and the third has the notes.
 * Each further row has a number of skipped points and the reason.
 */
bool import_finish(Import *import)
{
    Smarttrace *agent = import->agent;
    SmtReading *reading = &import->reading;

    if (!smt_start_call(agent) || !smt_xml_finish(&import->xml) ||
        !smt_record_end_file(&import->json.record) || !smt_end_outliers(reading, true) ||
        !smt_add_history(agent, &import->fixes))
        return smt_end_call(agent, false);
    smt_add_number(agent, (double)reading->fixes);
    smt_add_row(agent);
    smt_add_number(agent, (double)reading->skipped_rows);
    smt_add_cell(agent, import->first_problem);
    smt_add_row(agent);
    for (size_t at = 0; at < import->notes.size; at += strlen((char *)import->notes.data + at) + 1)
        smt_add_cell(agent, (char *)import->notes.data + at);
    for (SmtOmission reason = 0; reason < SMT_OMISSION_COUNT; reason++) {
        smt_add_row(agent);
        smt_add_number(agent, (double)reading->omitted[reason]);
        smt_add_cell(agent, smt_omission_name(reason));
    }
    return smt_end_call(agent, true);
}

void import_free(Import *import)
{
    smt_reading_free(&import->reading);
    smt_record_free(&import->json.record);
    smt_xml_free(&import->xml);
    smt_array_free(&import->fixes);
    smt_buffer_free(&import->device);
    smt_buffer_free(&import->notes);
    smt_free(import->reading.host, import);
}
