#include "cli/progress.h"

#include <stdio.h>
#include <unistd.h>

#include "cli/command.h"

#define STEP_BYTES 8000000
#define ERASE_LINE "\r\033[K"

static uint64_t bytes_read;
static bool is_shown;
static bool is_hidden;

void smt_show_progress(const SmtReading *reading, size_t size)
{
    bytes_read += size;
    if (bytes_read < STEP_BYTES || bytes_read % STEP_BYTES >= size || is_hidden ||
        !isatty(STDERR_FILENO))
        return;
    fprintf(stderr, ERASE_LINE "reading: %llu MB, %llu fix%s",
            (unsigned long long)(bytes_read / 1000000), SMT_COUNTED(reading->fixes, "es"));
    if (reading->in_folder)
        fprintf(stderr, ", %llu file%s", SMT_COUNTED(reading->files, "s"));
    if (reading->percent >= 0)
        fprintf(stderr, ", %d%% of this file", reading->percent);
    fflush(stderr);
    is_shown = true;
}

void smt_clear_progress(void)
{
    if (is_shown) {
        fputs(ERASE_LINE, stderr);
        fflush(stderr);
    }
    is_shown = false;
}

void smt_hide_progress(void)
{
    is_hidden = true;
}
