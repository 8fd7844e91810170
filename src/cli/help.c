/* Help for 80 columns, and the man page, from the tables of commands and options. */
#include "cli/help.h"

#include "base/buffer.h"

#include <string.h>

enum {
    INDENT_COLUMNS = 28,
    LINE_COLUMNS = 79,
};

static const char exit_codes[] =
    "Exit codes:\n"
    "  0 done    1 failed    2 bad flag or setting, and nothing was changed\n"
    "  3 partly done, or damage found    4 another dredge holds the lake\n";

void help_print_overview(FILE *file, const command *const *commands) {
    fputs("dredge keeps a DuckLake fast, small and recoverable.\n\n"
          "Usage: dredge COMMAND [ARGUMENTS] [OPTIONS]\n\nCommands:\n",
          file);
    for (; *commands; commands++)
        fprintf(file, "  %-10s %s\n", (*commands)->name, (*commands)->summary);
    fprintf(file,
            "\nExamples:\n"
            "  dredge maintain lake.ducklake --dry-run\n"
            "  dredge maintain --help\n"
            "  dredge --version\n\n%s",
            exit_codes);
}

/* Continues a line that has reached the indent. */
static void print_wrapped(FILE *file, const char *text) {
    for (int column = INDENT_COLUMNS; *text; text += strspn(text, " ")) {
        const int word = (int)strcspn(text, " ");
        if (column > INDENT_COLUMNS && column + 1 + word > LINE_COLUMNS)
            column = fprintf(file, "\n%*s", INDENT_COLUMNS, "") - 1;
        column += fprintf(file, "%s%.*s", column > INDENT_COLUMNS ? " " : "", word, text);
        text += word;
    }
    fputc('\n', file);
}

const char *help_option_usage(arena *a, const option_spec *option) {
    buffer usage = {.arena = a};
    if (option->letter)
        buffer_printf(&usage, "-%c, ", option->letter);
    if (!option->positional)
        buffer_printf(&usage, "--%s", option->name);
    if (option->value_name) {
        buffer_separate(&usage, " ");
        buffer_add(&usage, option->value_name);
    }
    return buffer_text(&usage);
}

const char *help_option_text(arena *a, const option_spec *option, bool assumed) {
    buffer text = {.arena = a};
    buffer_add(&text, assumed && option->assumed_help ? option->assumed_help : option->help);
    if (option->fallback)
        buffer_printf(&text, " Default: %s.", option->fallback);
    if (option->variable)
        buffer_printf(&text, " [$%s]", option->variable);
    return buffer_text(&text);
}

const char *help_command_usage(arena *a, const command *cmd) {
    buffer usage = {.arena = a};
    buffer_printf(&usage, "dredge %s", cmd->name);
    const option_list rows = option_set_rows(a, &cmd->options);
    for (size_t i = 0; i < rows.count; i++)
        if (rows.items[i]->positional)
            buffer_printf(&usage, rows.items[i]->required ? " %s" : " [%s]",
                          rows.items[i]->value_name);
    buffer_add(&usage, " [OPTIONS]");
    return buffer_text(&usage);
}

static void print_option(FILE *file, arena *a, const option_spec *option, bool assumed) {
    const int used = fprintf(file, "  %s", help_option_usage(a, option));
    if (used + 2 > INDENT_COLUMNS)
        fprintf(file, "\n%*s", INDENT_COLUMNS, "");
    else
        fprintf(file, "%*s", INDENT_COLUMNS - used, "");
    print_wrapped(file, help_option_text(a, option, assumed));
}

void help_print_command(FILE *file, const command *cmd) {
    SCRATCH(a);
    fprintf(file, "Usage: %s\n\n%s\nArguments and options:\n", help_command_usage(a, cmd),
            cmd->description);
    const option_list rows = option_set_rows(a, &cmd->options);
    for (size_t i = 0; i < rows.count; i++)
        print_option(file, a, rows.items[i], cmd->options.assumes_maintenance);
    fprintf(file, "\n%s\n%s", cmd->closing, exit_codes);
}

/* dredge manual: the man page, from the same tables and texts as the help. */

static const char opening[] =
    ".TH DREDGE 1 \"\" \"dredge " DREDGE_VERSION "\" \"User Commands\"\n"
    ".nh\n.ad l\n"
    ".SH NAME\n"
    "dredge \\- keep a DuckLake fast, small and recoverable\n"
    ".SH SYNOPSIS\n"
    "\\fBdredge\\fR \\fICOMMAND\\fR [\\fIARGUMENTS\\fR] [\\fIOPTIONS\\fR]\n"
    ".SH DESCRIPTION\n"
    "dredge maintains, explains, checks, backs up and restores a DuckLake.\n"
    "Results go to standard output; progress, logs and errors go to standard error.\n";

static const char ending[] =
    ".SH EXIT STATUS\n"
    ".TP\n.B 0\nDone.\n"
    ".TP\n.B 1\nFailed.\n"
    ".TP\n.B 2\nA bad flag, setting or project file. Nothing was changed.\n"
    ".TP\n.B 3\nPartly done, or damage found.\n"
    ".TP\n.B 4\nAnother dredge holds the lake.\n"
    ".SH ENVIRONMENT\n"
    "A variable that stands for a flag is named with that flag. Others:\n"
    ".TP\n.B DREDGE_EXTENSION_DIR\n"
    "A folder of DuckDB extensions, tried before DuckDB's own folder and before a download.\n"
    ".TP\n.B QUACK_TOKEN\nThe token of a Quack server.\n"
    ".TP\n.B TMPDIR\nWhere scratch files go.\n"
    ".TP\n.B NO_COLOR\nTurns colour off.\n"
    ".SH FILES\n"
    ".TP\n.I " PROJECT_FILE "\nThe project file: named lakes, storage and jobs.\n"
    ".SH SEE ALSO\n"
    "The full manual is in \\fIshare/doc/dredge\\fR under the prefix that holds\n"
    "\\fIbin/dredge\\fR.\n";

/* Adds one line of text, of which roff takes nothing for markup or sets as another character. */
static void add_line(buffer *page, const char *text) {
    if (*text == '.')
        buffer_add(page, "\\&");
    for (; *text; text++) {
        const char *escape = *text == '\\'   ? "\\e"
                             : *text == '-'  ? "\\-"
                             : *text == '\'' ? "\\(aq"
                             : *text == '`'  ? "\\(ga"
                                             : NULL;
        if (escape)
            buffer_add(page, escape);
        else
            buffer_add_byte(page, (uint8_t)*text);
    }
    buffer_add_byte(page, '\n');
}

/* A blank line starts a paragraph, and indented lines keep their layout. */
static void add_prose(buffer *page, const char *text) {
    bool verbatim = false;
    buffer_add(page, ".PP\n");
    while (*text) {
        const int bytes = (int)strcspn(text, "\n");
        if (verbatim != (*text == ' ')) {
            verbatim = !verbatim;
            buffer_add(page, verbatim ? ".nf\n" : ".fi\n");
        }
        if (bytes == 0)
            buffer_add(page, ".PP\n");
        else
            add_line(page, arena_printf(page->arena, "%.*s", bytes, text));
        text += bytes + (text[bytes] == '\n');
    }
    if (verbatim)
        buffer_add(page, ".fi\n");
}

static void add_item(buffer *page, const char *term, const char *meaning) {
    buffer_add(page, ".TP\n.B\n");
    add_line(page, term);
    add_line(page, meaning);
}

static void add_option(buffer *page, const option_spec *option, bool assumed) {
    add_item(page, help_option_usage(page->arena, option),
             help_option_text(page->arena, option, assumed));
}

static bool is_common(const option_spec *option) {
    for (const option_spec *common = output_options; common->name; common++)
        if (common == option)
            return true;
    return false;
}

static void add_command(buffer *page, const command *cmd) {
    buffer_add(page, ".SS\n");
    add_line(page, help_command_usage(page->arena, cmd));
    add_prose(page, cmd->description);
    const option_list rows = option_set_rows(page->arena, &cmd->options);
    for (size_t i = 0; i < rows.count; i++)
        if (!is_common(rows.items[i]))
            add_option(page, rows.items[i], cmd->options.assumes_maintenance);
    add_prose(page, cmd->closing);
}

/* With --json it also gives the tables themselves, from which the reference is written. */

static json_t *option_json(arena *a, const option_spec *option, bool assumed) {
    static const char *const scopes[] = {[NOT_A_RULE] = NULL,
                                         [RULE_OF_LAKE] = "lake",
                                         [RULE_OF_TABLES] = "lake_or_tables",
                                         [RULE_OF_ROWS] = "tables"};
    const char *help = assumed && option->assumed_help ? option->assumed_help : option->help;
    return json_pack("{s:s, s:s, s:s?, s:s?, s:s?, s:s?, s:s?}", "key", project_key(a, option),
                     "usage", help_option_usage(a, option), "help", help, "default",
                     option->fallback, "variable", option->variable, "catalog_option",
                     option->catalog_key, "rule_for", scopes[option->rule]);
}

static json_t *options_json(arena *a, option_list rows, bool assumed) {
    json_t *options = json_array();
    for (size_t i = 0; i < rows.count; i++)
        json_array_append_new(options, option_json(a, rows.items[i], assumed));
    return options;
}

static json_t *commands_json(arena *a) {
    json_t *commands = json_array();
    for (const command *const *cmd = all_commands; *cmd; cmd++) {
        const option_set *set = &(*cmd)->options;
        json_t *options = options_json(a, option_set_rows(a, set), set->assumes_maintenance);
        json_array_append_new(commands, json_pack("{s:s, s:s, s:s, s:o}", "name", (*cmd)->name,
                                                  "usage", help_command_usage(a, *cmd), "summary",
                                                  (*cmd)->summary, "options", options));
    }
    return commands;
}

static status answer(json_t *document, arena *a, settings *s, console *c, error *err) {
    (void)c, (void)err;
    buffer page = {.arena = a};
    buffer_add(&page, opening);
    for (const command *const *cmd = all_commands; *cmd; cmd++)
        add_item(&page, (*cmd)->name, (*cmd)->summary);
    buffer_add(&page, ".SH OPTIONS\nEvery command takes these.\n");
    for (const option_spec *option = output_options; option->name; option++)
        add_option(&page, option, false);
    buffer_add(&page, ".SH COMMANDS\n");
    for (const command *const *cmd = all_commands; *cmd; cmd++)
        add_command(&page, *cmd);
    buffer_add(&page, ending);
    json_object_set_new(document, "page", json_text(buffer_text(&page)));
    json_object_set_new(document, "commands", commands_json(a));
    json_object_set_new(document, "rules", options_json(a, rule_options(a), false));
    if (!s->json)
        fputs(buffer_text(&page), stdout);
    return OK;
}

const command manual_command = {
    .name = "manual",
    .summary = "Print the man page",
    .description = "Prints dredge(1) in roff. An installed dredge has it as `man dredge`.\n",
    .closing = "Example:\n"
               "  dredge manual | man -l -\n",
    .answer = answer,
};
