#include "broker/reload.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <unistd.h>

#define PAUSE_MS 250
#define ATTEMPTS 120

static const char *const hint =
    "The change is saved. It holds once Mosquitto has had a SIGHUP or a restart.";

/* A broker that was killed leaves its id behind, and SIGHUP would end whoever has that now. */
static bool is_mosquitto(long process)
{
    char path[64];
    char name[32] = "";
    char state = 'Z';

    snprintf(path, sizeof path, "/proc/%ld/stat", process);

    FILE *status = fopen(path, "re");
    if (!status)
        return false;

    bool is_read = fscanf(status, "%*s %31s %c", name, &state) == 2;
    fclose(status);
    return is_read && strcmp(name, "(mosquitto)") == 0 && state != 'Z';
}

/* 0 if it is not running. */
static bool find_broker(const SmtFolder *folder, pid_t *broker)
{
    SmtBuffer text = {.host = folder->host};

    *broker = 0;
    if (!smt_folder_has(folder, SMT_FILE_PID))
        return true;

    bool is_read = smt_folder_read(folder, SMT_FILE_PID, &text);
    long process = is_read ? strtol((char *)text.data, NULL, 10) : 0;
    if (is_mosquitto(process))
        *broker = (pid_t)process;
    smt_buffer_free(&text);
    return is_read;
}

/*
 * Mosquitto loses a SIGHUP that comes while it reloads, so we repeat ours until it opens the
 * logins. It serves no client between that and applying them.
 */
static bool signal_until_opened(const SmtFolder *folder, int watch, bool *is_running)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        pid_t broker;

        if (!find_broker(folder, &broker))
            return false;
        *is_running = broker > 0;
        if (!*is_running)
            return true;
        if (kill(broker, SIGHUP) != 0 && errno != ESRCH)
            return smt_fail(folder->host, SMT_ERROR_ARGUMENT, hint,
                            "cannot signal Mosquitto, process %d: %s", broker, strerror(errno));
        if (poll(&(struct pollfd){.fd = watch, .events = POLLIN}, 1, PAUSE_MS) > 0)
            return true;
    }
    return smt_fail(folder->host, SMT_ERROR_ARGUMENT, hint,
                    "Mosquitto did not reload its logins within %d seconds",
                    ATTEMPTS * PAUSE_MS / 1000);
}

bool smt_reload_broker(const SmtFolder *folder, bool *is_running)
{
    SmtPath logins = smt_path_of(folder, SMT_FILE_PHONE_LOGINS);
    int watch = inotify_init1(IN_CLOEXEC);
    bool reloaded = watch >= 0 && inotify_add_watch(watch, logins.text, IN_OPEN) >= 0
                        ? signal_until_opened(folder, watch, is_running)
                        : smt_fail(folder->host, SMT_ERROR_ARGUMENT, hint,
                                   "cannot watch %.160s: %s", logins.text, strerror(errno));
    if (watch >= 0)
        close(watch);
    return reloaded;
}
