/* smarttrace fleet: many phones in one process, each on its own connection. */
#include <stdio.h>
#include <stdlib.h>

#include "cli/histories.h"
#include "cli/input.h"
#include "cli/serve.h"

static int serve_histories(SmtHost *host, const SmtEndpoint *endpoint, SmtHistories *histories)
{
    char description[80];

    for (size_t i = 0; i < histories->count; i++) {
        if (!smt_check_name(host, "device id", histories->items[i].device))
            return smt_report_failure(host);
    }

    SmtPhone *phones = smt_allocate(host, histories->count, sizeof *phones);
    if (!phones)
        return smt_report_failure(host);
    for (size_t i = 0; i < histories->count; i++) {
        SmtHistory *history = &histories->items[i];

        phones[i].endpoint = endpoint;
        phones[i].device = history->device;
        phones[i].responder =
            smt_new_responder(host, (SmtPolicy){.allow_retrieve = true}, history->trace, NULL);
        history->trace = (SmtBuffer){.host = host};
    }
    snprintf(description, sizeof description, "%llu phone%s with %llu fix%s",
             SMT_COUNTED(histories->count, "s"), SMT_COUNTED(histories->fix_count, "es"));

    int status = smt_serve(phones, histories->count, description);
    smt_free(host, phones);
    return status;
}

static int run(int argc, char **argv)
{
    static const struct option known[] = {SMT_BROKER_OPTIONS, SMT_INPUT_OPTIONS, SMT_LAST_OPTIONS};
    const SmtCommand *command = &smt_fleet_command;
    SmtHost host = smt_heap_host();
    SmtEndpoint endpoint = {0};
    SmtReadOptions options = {0};
    SmtHistories histories;

    for (int option; (option = smt_next_option(command, argc, argv, known)) != -1;) {
        if (!smt_take_broker_option(option, &endpoint))
            smt_take_input_option(command, option, &options);
    }
    if (optind == argc)
        smt_usage_error(command, "no file or folder given");
    smt_finish_broker_options(command, &endpoint);
    if (!smt_load_histories(&host, &options, argv + optind, &histories))
        return EXIT_FAILURE;

    int status = serve_histories(&host, &endpoint, &histories);
    smt_histories_free(&histories);
    return status;
}

const SmtCommand smt_fleet_command = {
    .name = "fleet",
    .summary = "run many phones from files, for demos and experiments",
    .help = "Usage: smarttrace fleet [OPTION]... PATH... --broker URL\n\n"
            "Runs a phone for each file or subfolder of a folder, named after it, or for each\n"
            "value of a CSV file's device column. Each has its own connection, answers every\n"
            "query, and hands over matched parts. It prints a line starting with \"ready\" when\n"
            "all are online, and runs until it is stopped.\n\n" SMT_BROKER_HELP "\n" SMT_INPUT_HELP,
    .run = run,
};
