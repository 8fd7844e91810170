/* The options that name a backup repository and its passphrase. */
#include "base/file.h"
#include "base/text.h"
#include "project/settings.h"

#include <stdlib.h>

enum {
    MOST_PASSPHRASE_BYTES = 4096
};

const option_spec repo_options[] = {
    {.name = "repo",
     .value_name = "PATH",
     .kind = OPT_TEXT,
     .field = offsetof(settings, repo),
     .display = SHOW_IF_SET,
     .help = "The folder or bucket prefix that holds the lake's backups."},
    {.name = "passphrase-file",
     .value_name = "FILE",
     .kind = OPT_TEXT,
     .field = offsetof(settings, passphrase_file),
     .help = "Holds the passphrase for the backups of an encrypted lake. Default: the value of "
             "DREDGE_PASSPHRASE."},
    {0},
};

status settings_passphrase(const char **passphrase, const settings *s, error *err) {
    char *text = getenv("DREDGE_PASSPHRASE");
    if (s->passphrase_file &&
        file_read_text(&text, s->arena, s->passphrase_file, MOST_PASSPHRASE_BYTES, err) != OK)
        return fail_within(err, "--passphrase-file");
    text = text_trim(s->arena, text ? text : "");
    if (s->passphrase_file && !*text)
        return fail(err, INVALID, "%s is empty; put the passphrase in it", s->passphrase_file);
    *passphrase = *text ? text : NULL;
    return OK;
}
