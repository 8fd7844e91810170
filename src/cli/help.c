/* Lays out help for 80 columns, from the tables of commands and options. */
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
