#include "formats/reading.h"

#define NAMED_ROWS 5

bool smt_deliver_fix(SmtReading *reading, const char *device, const SmtFix *fix)
{
    uint64_t skipped = reading->skipped_rows;

    if (!reading->sink.fix(reading, device, fix))
        return false;
    reading->fixes += reading->skipped_rows == skipped;
    return true;
}

bool smt_skip_row(SmtReading *reading)
{
    if (++reading->skipped_rows <= NAMED_ROWS)
        reading->warn(reading, "row skipped");
    return true;
}

bool smt_skip_file(SmtReading *reading)
{
    if (!reading->in_folder)
        return false;
    reading->skipped_files++;
    reading->warn(reading, "file skipped");
    return true;
}

void smt_note_once(SmtReading *reading, SmtNote note)
{
    if (!(reading->notes_given & note))
        reading->warn(reading, "note");
    reading->notes_given |= note;
}
