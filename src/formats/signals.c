#include "formats/signals.h"

#include "formats/riders.h"

static SmtText trimmed(const SmtHeader *header, const SmtCells *cells, SmtColumn column)
{
    return smt_trim(smt_cell(cells, header->at[column]));
}

static bool parse_signal(SmtHost *host, SmtText bssid, SmtText dbm, SmtSignal *signal)
{
    double number;

    if (smt_parse_bssid(bssid.start, &signal->bssid) != bssid.start + bssid.size)
        return smt_fail(host, SMT_ERROR_MALFORMED, "A BSSID reads like 06:74:9c:2e:9e:f3.",
                        "\"%.*s\" is not a BSSID", SMT_SHOWN(bssid));
    if (!smt_parse_number(dbm, &number))
        return smt_fail(host, SMT_ERROR_MALFORMED, "A signal is in dBm, such as -60.",
                        "signal \"%.*s\" is not a number", SMT_SHOWN(dbm));
    return smt_signal_set_dbm(host, signal, number);
}

bool smt_read_signal(SmtReading *reading, const SmtHeader *header, const SmtCells *cells,
                     const char *device, int64_t time)
{
    SmtText last_seen = trimmed(header, cells, SMT_COLUMN_LAST_SEEN);
    SmtSignal signal = {.time = time};
    SmtFix seen = {.time = time};

    if (!parse_signal(reading->host, trimmed(header, cells, SMT_COLUMN_BSSID),
                      trimmed(header, cells, SMT_COLUMN_DBM), &signal) ||
        (last_seen.size > 0 &&
         smt_parse_time(reading->host, last_seen, header->clock, &seen) < SMT_TIME_CALENDAR))
        return smt_skip_row(reading);
    if (time - seen.time > SMT_MAX_SIGNAL_AGE) {
        reading->old_signals++;
        return true;
    }
    reading->fixes++;
    reading->file_has_fixes = true;
    return smt_note_shared_device(reading, device) &&
           reading->sink.signal(reading, device, &signal);
}
