#include "core/trace/recording.h"

size_t smt_first_fix_from(const SmtFix *fixes, size_t count, int64_t time)
{
    size_t low = 0;

    while (low < count) {
        size_t middle = low + (count - low) / 2;

        if (fixes[middle].time < time)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

SmtRecording smt_recording_between(SmtRecording whole, int64_t first, int64_t last)
{
    size_t start = smt_first_fix_from(whole.fixes, whole.count, first);
    size_t end = smt_first_fix_from(whole.fixes, whole.count, last + 1);

    return smt_recording_part(whole, start, SMT_MAX(start, end));
}

void smt_remove_marked(SmtFixArray *fixes, const uint8_t *marks, SmtLeftOut *counts)
{
    size_t kept = 0;

    for (size_t i = 0; i < fixes->count; i++) {
        if (marks[i] == SMT_KEPT)
            fixes->items[kept++] = fixes->items[i];
        counts->echoes += marks[i] == SMT_ECHO;
        counts->conflicts += marks[i] == SMT_CONFLICT;
    }
    fixes->count = kept;
}
