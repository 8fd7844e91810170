/* Any bytes as a task and as a result. A JSON object is first given a right checksum, without which
 * hardly a mutation would reach its members. */
#include "fuzz.h"

#include "compact/exchange/vet.h"

#include <string.h>

static void parse(const char *text, size_t bytes) {
    const line from = {.text = text, .bytes = bytes, .number = 1};
    arena a = {0};
    error err = {0};
    task_result r;
    json_t *document;
    if (accepted(task_line_read(&r, &document, &a, &from, &err), &err))
        require(r.compaction->task.inputs.count && r.compaction->task.retained.count,
                "a task is complete");
    compaction_free(r.compaction);
    if (accepted(result_line_read(&r, &from, &err), &err) && r.status == WORK_DONE)
        accepted(vet_outputs(r.compaction, &err), &err);
    compaction_free(r.compaction);
    arena_free(&a);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    parse((const char *)data, bytes);
    json_t *document = json_loadb((const char *)data, bytes, 0, NULL);
    arena a = {0};
    if (json_is_object(document)) {
        json_t *inner = json_object_get(document, "task");
        if (json_is_object(inner)) {
            wire_seal(&a, inner);
            json_object_set_new(document, "id", json_stringn(wire_checksum(inner), TASK_ID_DIGITS));
        }
        const char *text = wire_seal(&a, document);
        parse(text, strlen(text));
    }
    arena_free(&a);
    json_decref(document);
    return 0;
}
