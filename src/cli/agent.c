/* smarttrace agent: one phone, which answers from its store. */
#include <stdio.h>
#include <stdlib.h>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "agent/invitation.h"
#include "cli/serve.h"

/* The store's login goes only to the broker that it is for, never to one named by --broker. */
static bool identify(SmtHost *host, SmtStore *store, SmtInvitation *invitation, SmtPhone *phone)
{
    phone->device = smt_store_device_id(store);
    if (phone->endpoint->node_count > 0)
        return true;
    if (!smt_load_invitation(host, store, invitation))
        return false;
    phone->endpoint = &invitation->endpoint;
    phone->device = invitation->endpoint.username;
    return phone->endpoint->node_count > 0 ||
           smt_fail(host, SMT_ERROR_ARGUMENT,
                    "Run 'smarttrace join' with an invitation, or add --broker "
                    "mqtt://127.0.0.1:1883/city.",
                    "no broker given, and the store has joined no crowd");
}

static int serve_store(SmtHost *host, SmtStore *store, SmtPhone *phone)
{
    char description[SMT_MAX_NAME_SIZE + 16];

    if (!smt_check_name(host, "device id", phone->device) ||
        !smt_open_responder(&phone->responder, host, store)) {
        smt_responder_free(&phone->responder);
        return smt_report_failure(host);
    }
    if (phone->responder.policy.answers == SMT_ANSWER_NOTHING)
        smt_complain("'smarttrace policy --answers' changes that.",
                     "the phone's policy is to answer nothing");
    snprintf(description, sizeof description, "device %s", phone->device);
    return smt_serve(phone, 1, description);
}

static int run(int argc, char **argv)
{
    static const struct option known[] = {{"store", required_argument, NULL, 's'},
                                          {"screen-name", required_argument, NULL, 'n'},
                                          SMT_BROKER_OPTIONS,
                                          SMT_LAST_OPTIONS};
    const SmtCommand *command = &smt_agent_command;
    SmtHost host = smt_heap_host();
    SmtEndpoint endpoint = {0};
    SmtInvitation invitation;
    SmtPhone phone = {.endpoint = &endpoint};
    const char *path = "";

    for (int option; (option = smt_next_option(command, argc, argv, known)) != -1;) {
        if (option == 's')
            path = optarg;
        else if (option == 'n')
            phone.screen_name = optarg;
        else
            smt_take_broker_option(option, &endpoint);
    }
    if (optind < argc)
        smt_usage_error(command, "unexpected argument \"%s\"", argv[optind]);
    if (!*path)
        smt_usage_error(command, "no store given: add --store phone.db");
    if (endpoint.node_count > 0 || endpoint.username || endpoint.ca_file)
        smt_finish_broker_options(command, &endpoint);
    if (phone.screen_name && !smt_check_name(&host, "screen name", phone.screen_name)) {
        smt_report_failure(&host);
        return SMT_EXIT_USAGE;
    }

#ifdef M_MMAP_THRESHOLD
    /* Otherwise glibc reloads a history onto the heap, and keeps the old one's pages. */
    mallopt(M_MMAP_THRESHOLD, 128 * 1024);
#endif

    SmtStore *store = smt_store_open(&host, path, SMT_STORE_EXISTING);
    int status = store && identify(&host, store, &invitation, &phone)
                     ? serve_store(&host, store, &phone)
                     : smt_report_failure(&host);
    smt_store_close(store);
    return status;
}

const SmtCommand smt_agent_command = {
    .name = "agent",
    .summary = "join a crowd, and answer its queries from a phone's store",
    .help = "Usage: smarttrace agent --store STORE [--broker URL] [OPTION]...\n\n"
            "Keeps one phone online, under the random id in its store, until it is stopped. It\n"
            "answers as 'smarttrace policy' allows, sees new imports, and reconnects by itself.\n"
            "It prints a line starting with \"ready\" when it is online. Without --broker, it\n"
            "takes the broker, the login and the id that 'smarttrace join' kept in the store.\n\n"
            "  --store STORE         the phone's store, made by smarttrace import\n" SMT_BROKER_HELP
            "  --screen-name NAME    a name to show beside the id\n",
    .run = run,
};
