#include "pg/workers/owntracks.h"

#include <stdlib.h>
#include <yajl/yajl_parse.h>

/*
 * The largest message, in bytes. It is generous because an OwnTracks contact card, or even a
 * location, may hold a picture.
 */
#define MAX_PAYLOAD_SIZE (256 * 1024)

#define VALUE_SIZE 64

/* As in a file, a fix is dropped if it may be off by more metres than this. */
#define MAX_ACCURACY 100

typedef enum {
    FIELD_TYPE,
    FIELD_LON,
    FIELD_LAT,
    FIELD_TIME,
    FIELD_CREATED,
    FIELD_ACCURACY,
    FIELD_TRIGGER,
    FIELD_OTHER
} Field;

static const char *const keys[] = {"_type", "lon", "lat", "tst", "created_at", "acc", "t"};

/* The parser keeps the top-level fields as text, since older apps put their numbers in quotes. */
typedef struct {
    size_t depth;
    Field field;
    char values[FIELD_OTHER][VALUE_SIZE];
} OwnTracksParser;

static int on_key(void *context, const unsigned char *key, size_t size)
{
    OwnTracksParser *state = context;

    state->field = FIELD_OTHER;
    for (Field field = 0; state->depth == 1 && field < FIELD_OTHER; field++) {
        if (size == strlen(keys[field]) && memcmp(key, keys[field], size) == 0)
            state->field = field;
    }
    return true;
}

static int on_number(void *context, const char *text, size_t size)
{
    OwnTracksParser *state = context;

    if (state->field != FIELD_OTHER && size < VALUE_SIZE && !memchr(text, '\0', size)) {
        memcpy(state->values[state->field], text, size);
        state->values[state->field][size] = '\0';
    }
    return true;
}

static int on_string(void *context, const unsigned char *text, size_t size)
{
    return on_number(context, (const char *)text, size);
}

static int on_open(void *context)
{
    OwnTracksParser *state = context;

    state->depth++;
    state->field = FIELD_OTHER;
    return true;
}

static int on_close(void *context)
{
    ((OwnTracksParser *)context)->depth--;
    return true;
}

static bool parse_json(SmtHost *host, const void *payload, size_t size, OwnTracksParser *state)
{
    static const yajl_callbacks callbacks = {.yajl_number = on_number,
                                             .yajl_string = on_string,
                                             .yajl_start_map = on_open,
                                             .yajl_map_key = on_key,
                                             .yajl_end_map = on_close,
                                             .yajl_start_array = on_open,
                                             .yajl_end_array = on_close};

    if (size > MAX_PAYLOAD_SIZE)
        return smt_fail(host, SMT_ERROR_LIMIT, NULL, "it has %zu bytes, and the limit is %d", size,
                        MAX_PAYLOAD_SIZE);

    yajl_handle parser = yajl_alloc(&callbacks, NULL, state);
    bool is_json = yajl_parse(parser, payload, size) == yajl_status_ok &&
                   yajl_complete_parse(parser) == yajl_status_ok;
    yajl_free(parser);
    if (!is_json)
        return smt_fail(host, SMT_ERROR_MALFORMED, NULL, "it is not JSON");
    if (strcmp(state->values[FIELD_TYPE], "encrypted") == 0)
        return smt_fail(host, SMT_ERROR_MALFORMED, NULL,
                        "it is encrypted: clear the app's encryption key, and use TLS");
    return state->values[FIELD_TYPE][0] ||
           smt_fail(host, SMT_ERROR_MALFORMED, NULL, "it has no _type");
}

static bool parse_number(const OwnTracksParser *state, Field field, double *number)
{
    const char *text = state->values[field];
    char *end;

    *number = strtod(text, &end);
    return end != text && !*end && !strpbrk(text, "xX");
}

static bool read_fix(SmtHost *host, const OwnTracksParser *state, SmtFix *fix)
{
    double numbers[FIELD_OTHER];

    for (Field field = FIELD_LON; field <= FIELD_TIME; field++) {
        if (!parse_number(state, field, &numbers[field]))
            return smt_fail(host, SMT_ERROR_MALFORMED, NULL, "%s is missing, or not a number",
                            keys[field]);
    }
    if (parse_number(state, FIELD_ACCURACY, &numbers[FIELD_ACCURACY]) &&
        numbers[FIELD_ACCURACY] > MAX_ACCURACY)
        return smt_fail(host, SMT_ERROR_ARGUMENT, NULL,
                        "its accuracy is %g m, and the limit is %d m", numbers[FIELD_ACCURACY],
                        MAX_ACCURACY);

    /* A ping repeats the last fix, with its time, to say that the phone is still there. */
    bool is_ping = strcmp(state->values[FIELD_TRIGGER], "p") == 0 &&
                   parse_number(state, FIELD_CREATED, &numbers[FIELD_CREATED]) &&
                   numbers[FIELD_CREATED] > numbers[FIELD_TIME];
    return smt_fix_set_degrees(host, fix, numbers[FIELD_LON], numbers[FIELD_LAT]) &&
           smt_fix_set_seconds(host, fix, numbers[is_ping ? FIELD_CREATED : FIELD_TIME]);
}

SmtOwnTracksKind smt_parse_owntracks(SmtHost *host, const void *payload, size_t size, SmtFix *fix)
{
    OwnTracksParser state = {.field = FIELD_OTHER};

    if (size == 0) /* an empty payload clears a retained message */
        return SMT_OWNTRACKS_OTHER;
    if (!parse_json(host, payload, size, &state))
        return SMT_OWNTRACKS_BAD;
    if (strcmp(state.values[FIELD_TYPE], "location") != 0)
        return SMT_OWNTRACKS_OTHER;
    return read_fix(host, &state, fix) ? SMT_OWNTRACKS_LOCATION : SMT_OWNTRACKS_BAD;
}
