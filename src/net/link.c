#include "net/link.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>

/* The context itself trusts nobody, so a failure here fails the handshake. */
static void start_handshake(SSL *session, const SmtLink *link)
{
    char *server_name = smt_is_ip_address(link->name) ? NULL : (char *)link->name;

    if (smt_expect_name(SSL_get0_param(session), link->name) &&
        SSL_set_tlsext_host_name(session, server_name))
        SSL_set1_verify_cert_store(session, link->trust);
}

static void note_failure(const SSL *session, SmtLink *link, int kind, int system_error)
{
    SmtHost *failure = &link->failure;
    unsigned long error = ERR_peek_error();
    const char *reason = ERR_reason_error_string(error);

    link->is_distrusted = SSL_get_verify_result(session) != X509_V_OK;
    if (link->is_distrusted)
        smt_refuse_certificate(failure, SSL_get_verify_result(session), link->name);
    else if (kind == SSL_ERROR_SYSCALL && system_error != 0 && system_error != ECONNRESET)
        smt_set_error(failure, SMT_ERROR_ARGUMENT, NULL, "%s", strerror(system_error));
    else if (!reason || ERR_GET_REASON(error) == SSL_R_UNEXPECTED_EOF_WHILE_READING ||
             ERR_GET_REASON(error) == SSL_R_WRONG_VERSION_NUMBER)
        smt_set_error(failure, SMT_ERROR_ARGUMENT, NULL,
                      "it broke off the TLS handshake, as a port without TLS does");
    else
        smt_set_error(failure, SMT_ERROR_ARGUMENT, NULL, "the TLS handshake failed: %s", reason);
}

static void follow_handshake(const SSL *session, int event, int result)
{
    int system_error = errno;
    SmtLink *link = SSL_get_app_data(session);

    /* Some releases start the handshake before the session can be told its link. */
    if (!link)
        link = SSL_CTX_get_app_data(SSL_get_SSL_CTX(session));
    if (link && event == SSL_CB_HANDSHAKE_START)
        start_handshake((SSL *)session, link);
    if (link && event == SSL_CB_CONNECT_EXIT && link->failure.status == SMT_OK) {
        int kind = SSL_get_error(session, result);

        if (kind != SSL_ERROR_NONE && kind != SSL_ERROR_WANT_READ && kind != SSL_ERROR_WANT_WRITE)
            note_failure(session, link, kind, system_error);
    }
    errno = system_error;
}

/* One for the process: some releases keep their reference to it when a connection fails early. */
static SSL_CTX *shared_context(void)
{
    static SSL_CTX *context;

    if (!context && (context = SSL_CTX_new(TLS_client_method()))) {
        if (SSL_CTX_get_min_proto_version(context) < TLS1_2_VERSION)
            SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
        SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
        SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
        SSL_CTX_set_info_callback(context, follow_handshake);
    }
    return context;
}

/* The library can take a refused or broken connection for a handshake still under way. */
static int true_status(const SmtLink *link, int status)
{
    return link->failure.status == SMT_OK ? status : MOSQ_ERR_TLS;
}

int smt_link_dial(SmtLink *link, struct mosquitto *client, const char *address, int port)
{
    if (!link->trust)
        return mosquitto_connect_async(client, address, port, SMT_KEEPALIVE_SECONDS);

    SSL_CTX *context = shared_context();
    if (!context || mosquitto_int_option(client, MOSQ_OPT_SSL_CTX_WITH_DEFAULTS, 0) != 0 ||
        mosquitto_void_option(client, MOSQ_OPT_SSL_CTX, context) != 0 ||
        !SSL_CTX_set_app_data(context, link))
        return MOSQ_ERR_TLS;

    int status = mosquitto_connect_async(client, address, port, SMT_KEEPALIVE_SECONDS);
    SSL *session = mosquitto_ssl_get(client);
    SSL_CTX_set_app_data(context, NULL);
    if (session && !SSL_set_app_data(session, link))
        return MOSQ_ERR_NOMEM;
    return true_status(link, status);
}

/* What TLS has decrypted already would never wake a wait on the socket. */
static bool has_unread_bytes(struct mosquitto *client)
{
    const SSL *session = mosquitto_ssl_get(client);

    return session && SSL_pending(session) > 0;
}

int smt_link_read(SmtLink *link, struct mosquitto *client)
{
    int status;

    /* An error that other code left in the queue would be taken for this connection's. */
    if (link->trust)
        ERR_clear_error();
    do {
        errno = 0;
        status = true_status(link, mosquitto_loop_read(client, 1));
    } while (status == MOSQ_ERR_SUCCESS && has_unread_bytes(client));
    return status;
}

/* During a handshake the library may say yes all along, and a wait would spin. */
bool smt_link_wants_to_write(struct mosquitto *client)
{
    const SSL *session = mosquitto_ssl_get(client);

    return session && SSL_in_init(session) ? !SSL_want_read(session) : mosquitto_want_write(client);
}

const char *smt_link_problem(const SmtLink *link, int status)
{
    if (link->failure.status != SMT_OK)
        return link->failure.message;
    if (!link->trust && !link->was_answered && status == MOSQ_ERR_CONN_LOST)
        return "it hung up without an answer, as a port that needs TLS does";
    if (link->trust && status == MOSQ_ERR_ERRNO && errno == EPROTO)
        status = MOSQ_ERR_CONN_LOST;
    if (status == MOSQ_ERR_KEEPALIVE) /* which libmosquitto 2.0.11 calls an unknown error */
        return "it does not answer a ping";
    return status == MOSQ_ERR_ERRNO ? strerror(errno) : mosquitto_strerror(status);
}
