#include "core/text/text.h"
#include "core/text/tokens.h"
#include "core/trace/builder.h"

bool smt_put_trace_text(SmtBuffer *buffer, SmtTrace *trace)
{
    SmtCursor cursor = {.trace = trace};
    const char *opening = "(";

    if (trace->max_gap != SMT_DEFAULT_MAX_GAP) {
        smt_put_string(buffer, "max_gap=");
        if (trace->max_gap == SMT_ENDLESS_GAP)
            smt_put_string(buffer, "infinity");
        else
            smt_put_decimal(buffer, trace->max_gap, 3);
        smt_put_string(buffer, ";");
    }
    smt_put_string(buffer, "TRACE(");
    while (smt_cursor_next(&cursor)) {
        smt_put_string(buffer, cursor.starts_trip ? opening : ",");
        smt_put_point(buffer, &cursor.fix, trace->timed);
        opening = "),(";
    }
    smt_put_string(buffer, trace->trip_count > 0 ? "))" : ")");
    return !cursor.failed && !buffer->failed;
}

static bool scan_max_gap(SmtScanner *scanner, int64_t *max_gap)
{
    *max_gap = SMT_DEFAULT_MAX_GAP;
    if (!smt_accept(scanner, "max_gap="))
        return true;

    SmtScanner value = *scanner;
    if (smt_accept(scanner, "infinity"))
        *max_gap = SMT_ENDLESS_GAP;
    else if (!smt_scan_seconds(scanner, max_gap))
        return false;
    return *max_gap > 0 ? smt_scan_token(scanner, ";") : smt_expected(&value, "a positive max_gap");
}

static bool scan_trip(SmtScanner *scanner, SmtBuilder *builder)
{
    if (!smt_scan_token(scanner, "("))
        return false;
    smt_builder_cut(builder);
    do {
        SmtScanner point = *scanner;
        SmtFix fix;
        bool timed;

        if (!smt_scan_point(scanner, &fix, &timed))
            return false;
        if (builder->fix_count == 0)
            smt_builder_init(builder, builder->host, timed, builder->max_gap);
        if (timed != builder->timed)
            return smt_expected(&point, timed ? "a fix without a time" : "a fix with a time");
        if (!smt_builder_add(builder, &fix))
            return false;
    } while (smt_accept(scanner, ","));
    return smt_scan_token(scanner, ")");
}

static bool scan_trips(SmtScanner *scanner, SmtBuilder *builder)
{
    if (smt_accept(scanner, ")"))
        return true;
    do {
        if (!scan_trip(scanner, builder))
            return false;
    } while (smt_accept(scanner, ","));
    return smt_scan_token(scanner, ")");
}

bool smt_parse_trace(SmtHost *host, const char *text, SmtBuffer *trace)
{
    SmtScanner scanner = {host, "trace",
                          "A trace reads TRACE((lon lat time,...),...). "
                          "Cast WKT to geometry first, and then to trace.",
                          text, text};
    SmtBuilder builder;
    int64_t max_gap;

    if (!scan_max_gap(&scanner, &max_gap) || !smt_scan_token(&scanner, "TRACE") ||
        !smt_scan_token(&scanner, "("))
        return false;
    smt_builder_init(&builder, host, true, max_gap);
    if (scan_trips(&scanner, &builder) && smt_scan_end(&scanner))
        return smt_builder_finish(&builder, trace);
    smt_builder_free(&builder);
    return false;
}
