/* Both ends are the same executable, so the result crosses the channel as it lies in memory. A call
 * is not JSON, as a path or a table's name need not be UTF-8. */
#include "jobs/verb.h"

#include "base/buffer.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

/* Writes a call, or reads one, so that its fields are listed once. */
typedef struct codec {
    buffer bytes;
    bool reading, is_short;
    size_t read_bytes;
} codec;

/* Reading, the next `count` bytes, or NULL if there are fewer. */
static const char *code_bytes(codec *c, const void *data, size_t count) {
    if (!c->reading) {
        buffer_append(&c->bytes, data, count);
        return NULL;
    }
    c->is_short |= count > c->bytes.bytes - c->read_bytes;
    if (c->is_short)
        return NULL;
    c->read_bytes += count;
    return c->bytes.data + c->read_bytes - count;
}

static size_t code_count(codec *c, size_t count) {
    const char *found = code_bytes(c, &count, sizeof count);
    if (found)
        memcpy(&count, found, sizeof count);
    return count;
}

static void code_text(codec *c, const char **text) {
    const size_t bytes = code_count(c, *text ? strlen(*text) + 1 : 0);
    const char *found = bytes ? code_bytes(c, *text, bytes) : NULL;
    if (found)
        *text = found;
}

static void code_call(codec *c, verb_call *call) {
    arena *a = c->bytes.arena;
    code_text(c, &call->verb);
    code_text(c, &call->project_file);
    code_text(c, &call->lake);
    code_text(c, &call->folder);
    code_text(c, &call->catalog_copy);
    call->listing = code_count(c, call->listing);
    for (size_t i = 0, count = code_count(c, call->values.count); i < count && !c->is_short; i++) {
        if (c->reading)
            LIST_ADD(a, &call->values, (option_value){0});
        code_text(c, &call->values.items[i].name);
        code_text(c, &call->values.items[i].text);
        code_text(c, &call->values.items[i].place);
    }
    if (!code_count(c, call->compact_only != NULL))
        return;
    text_list *names = NEW(a, text_list);
    if (call->compact_only)
        *names = *call->compact_only;
    call->compact_only = names;
    for (size_t i = 0, count = code_count(c, names->count); i < count && !c->is_short; i++) {
        if (c->reading)
            LIST_ADD(a, names, NULL);
        code_text(c, &names->items[i]);
    }
}

static void receive(void *context, process_stream from, const char *data, size_t bytes) {
    verb_worker *w = context;
    if (from != STREAM_CHANNEL) {
        w->config.receive(w->config.context, from, data, bytes);
        return;
    }
    bytes = MIN(bytes, sizeof w->result - w->result_bytes);
    memcpy((char *)&w->result + w->result_bytes, data, bytes);
    w->result_bytes += bytes;
}

status verb_start(verb_worker **out, arena *a, const verb_call *call, const process_config *config,
                  error *err) {
    verb_worker *w = *out = NEW(a, verb_worker);
    w->config = *config;
    process_config own = {.kind = config->kind,
                          .environment = config->environment,
                          .has_channel = true,
                          .receive = receive,
                          .context = w};
    LIST_ADD(a, &own.arguments, OWN_PROGRAM);
    LIST_ADD(a, &own.arguments, VERB_WORKER_COMMAND);
    TRY(process_start(&w->process, a, &own, err));
    SCRATCH(scratch);
    codec c = {.bytes.arena = scratch};
    verb_call sent = *call;
    code_call(&c, &sent);
    process_send(w->process, c.bytes.data, c.bytes.bytes);
    process_close_channel(w->process);
    return OK;
}

const verb_result *verb_finish(verb_worker *w) {
    SCRATCH(a);
    const process_exit ended = process_end(w->process);
    const bool answered = w->result_bytes == sizeof w->result;
    if (!answered)
        w->result = (verb_result){0};
    if (!answered || (w->result.failure.code == OK && (ended.code || ended.signal)))
        error_set(&w->result.failure, FAILED, "its process ended: %s", process_exit_text(a, ended));
    return &w->result;
}

status verb_receive_call(verb_call *out, arena *a, error *err) {
    codec c = {.bytes.arena = a, .reading = true};
    char data[4096];
    for (ssize_t bytes; (bytes = recv(PROCESS_CHANNEL_FD, data, sizeof data, 0)) > 0;)
        buffer_append(&c.bytes, data, (size_t)bytes);
    *out = (verb_call){0};
    code_call(&c, out);
    if (c.is_short || fcntl(PROCESS_CHANNEL_FD, F_SETFD, FD_CLOEXEC) != 0)
        return fail(err, INVALID,
                    "only `dredge run` and `dredge serve` start " VERB_WORKER_COMMAND);
    return OK;
}

void verb_send_result(const verb_result *result) {
    send(PROCESS_CHANNEL_FD, result, sizeof *result, MSG_NOSIGNAL); /* the caller may be gone */
}
