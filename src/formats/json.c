/* JSON, whole or a record to a line, with YAJL. records.c knows what it means. */
#include <yajl/yajl_parse.h>

#include "formats/format.h"
#include "formats/lines.h"
#include "formats/records.h"

typedef struct {
    SmtRecord record;
    yajl_handle parser;
    SmtAt at; /* of the next value */
    SmtAt enclosing[SMT_MAX_NESTING];
    int depth;

    const char *block;
    size_t counted; /* the block's lines are counted up to here */
    size_t pending; /* bytes in the blocks since the last token */
} Json;

static void count_lines(Json *json, size_t end)
{
    for (; json->counted < end; json->counted++)
        json->record.reading->line += json->block[json->counted] == '\n';
}

static Json *take_token(void *context)
{
    Json *json = context;

    json->pending = 0;
    if (json->block)
        count_lines(json, yajl_get_bytes_consumed(json->parser));
    return json;
}

static int take_number(void *context, const char *text, size_t size)
{
    Json *json = take_token(context);

    return smt_record_value(&json->record, json->at, (SmtText){text, size});
}

static int take_string(void *context, const unsigned char *text, size_t size)
{
    return take_number(context, (const char *)text, size);
}

static int take_null(void *context)
{
    return take_number(context, "", 0);
}

static int take_boolean(void *context, int value)
{
    return take_number(context, value ? "true" : "false", value ? 4 : 5);
}

static int take_key(void *context, const unsigned char *key, size_t size)
{
    Json *json = take_token(context);

    json->at = smt_record_member(&json->record, json->enclosing[json->depth - 1],
                                 (SmtText){(const char *)key, size});
    return true;
}

static int open_array(void *context)
{
    Json *json = take_token(context);

    json->record.refused = json->depth == SMT_MAX_NESTING;
    if (json->record.refused)
        return smt_fail(json->record.reading->host, SMT_ERROR_LIMIT, NULL,
                        "values are nested more than %d deep", SMT_MAX_NESTING);
    json->enclosing[json->depth++] = json->at;
    return true;
}

static int open_object(void *context)
{
    Json *json = context;

    smt_record_open_object(&json->record, json->at);
    return open_array(context);
}

static int close_array(void *context)
{
    Json *json = take_token(context);

    json->at = json->enclosing[--json->depth];
    return smt_record_close_array(&json->record, json->at);
}

static int close_object(void *context)
{
    Json *json = take_token(context);

    json->at = json->enclosing[--json->depth];
    return smt_record_close_object(&json->record, json->at);
}

static bool start_parser(Json *json)
{
    static const yajl_callbacks callbacks = {take_null,    take_boolean, NULL,        NULL,
                                             take_number,  take_string,  open_object, take_key,
                                             close_object, open_array,   close_array};

    json->at = SMT_AT_RECORD;
    json->depth = 0;
    json->parser = yajl_alloc(&callbacks, NULL, json);
    if (!json->parser)
        return smt_fail(json->record.reading->host, SMT_ERROR_MEMORY, NULL, "out of memory");
    yajl_config(json->parser, yajl_allow_multiple_values, 1);
    yajl_config(json->parser, yajl_allow_comments, 1);
    /* A network's name in some other encoding must not cost the positions. */
    yajl_config(json->parser, yajl_dont_validate_strings, 1);
    return true;
}

/* False if the run must end. Otherwise the host has the reason why the JSON was given up. */
static bool explain(Json *json, yajl_status status)
{
    if (status == yajl_status_client_canceled)
        return json->record.refused;

    char *reason = (char *)yajl_get_error(json->parser, 0, NULL, 0);
    smt_set_error(json->record.reading->host, SMT_ERROR_MALFORMED, NULL,
                  "the JSON is not valid: %.*s", (int)strcspn(reason, "\n"), reason);
    yajl_free_error(json->parser, (unsigned char *)reason);
    return true;
}

static yajl_status feed(Json *json, SmtText text)
{
    return yajl_parse(json->parser, (const unsigned char *)text.start, text.size);
}

static bool parse_stream(Json *json, FILE *stream)
{
    SmtReading *reading = json->record.reading;
    SmtBlocks blocks = {.stream = stream, .host = reading->host};
    bool going = smt_blocks_next(&blocks);

    reading->line = 1 + blocks.lines_skipped;
    if (going && blocks.text.size == 0)
        return true;
    for (; going && blocks.text.size > 0; going = smt_blocks_next(&blocks)) {
        json->block = blocks.text.start;
        json->counted = 0;
        json->pending += blocks.text.size;

        yajl_status status = feed(json, blocks.text);
        count_lines(json, SMT_MIN(yajl_get_bytes_consumed(json->parser), blocks.text.size));
        json->block = NULL;
        if (status != yajl_status_ok)
            return explain(json, status) &&
                   (json->record.refused ? smt_skip_file(reading) : smt_skip_rest(reading));
        if (json->pending > SMT_MAX_LINE_SIZE) {
            smt_set_error(reading->host, SMT_ERROR_LIMIT, NULL, "a value is longer than %d bytes",
                          SMT_MAX_LINE_SIZE);
            return smt_skip_file(reading);
        }
    }
    return going && (json->depth == 0 || smt_skip_cut_end(reading));
}

bool smt_read_json(SmtReading *reading, FILE *stream)
{
    Json json = {0};

    smt_record_init(&json.record, reading);
    if (!start_parser(&json))
        return false;

    bool going = parse_stream(&json, stream);
    yajl_free(json.parser);
    smt_record_free(&json.record);
    return going;
}

/* In a .rec file, the time of arrival and the topic come before the message. */
static yajl_status parse_line(Json *json, SmtText line)
{
    const char *brace = memchr(line.start, '{', line.size);

    if (brace)
        line = (SmtText){brace, (size_t)(line.start + line.size - brace)};

    yajl_status status = feed(json, line);
    return status == yajl_status_ok ? yajl_complete_parse(json->parser) : status;
}

bool smt_read_json_lines(SmtReading *reading, FILE *stream)
{
    SmtLines lines = smt_lines(reading->host, stream);
    Json json = {0};
    bool going = true;

    smt_record_init(&json.record, reading);
    while (going && !json.record.refused && smt_lines_next_row(&lines, reading) &&
           (going = start_parser(&json))) {
        yajl_status status = parse_line(&json, lines.text);

        if (status != yajl_status_ok)
            going = explain(&json, status) &&
                    (json.record.refused ? smt_skip_file(reading) : smt_skip_row(reading));
        yajl_free(json.parser);
    }
    smt_record_free(&json.record);
    smt_lines_free(&lines);
    return going && !lines.failed;
}
