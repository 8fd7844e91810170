/* dredge completion: a script for each shell, from the tables of commands and options. */
#include "cli/command.h"

#include "base/buffer.h"
#include "base/text.h"
#include "project/arguments.h"

#include <string.h>
#include <strings.h>

static bool takes_folder(const option_spec *option) {
    return text_equal(option->value_name, "FOLDER");
}

static bool takes_file(const option_spec *option) {
    return text_equal(option->value_name, "FILE") || text_equal(option->value_name, "PATH") ||
           text_equal(option->value_name, "LAKE");
}

/* With spaces between them; NULL if any value will do. A value_name like "a|b" lists its own. */
static const char *choices_of(arena *a, const option_spec *option) {
    buffer words = {.arena = a};
    if (option->kind == OPT_STEPS) {
        for (int step = 0; step < STEP_COUNT; step++) {
            buffer_separate(&words, " ");
            buffer_add(&words, maintain_step_name((maintain_step)step));
        }
    } else if (option->value_name && strchr(option->value_name, '|')) {
        for (const char *at = option->value_name; *at; at++)
            buffer_add_byte(&words, *at == '|' ? ' ' : (uint8_t)*at);
    }
    return words.data;
}

/* The first sentence of its help. */
static const char *gist_of(arena *a, const command *cmd, const option_spec *option) {
    const bool assumed = cmd->options.assumes_maintenance && option->assumed_help;
    const char *help = assumed ? option->assumed_help : option->help;
    const char *end = strstr(help, ". ");
    const size_t bytes = end ? (size_t)(end - help) : strlen(help) - text_ends_with(help, ".");
    return arena_printf(a, "%.*s", (int)bytes, help);
}

/* Puts a backslash before each of the `special` characters. */
static const char *escaped(arena *a, const char *text, const char *special) {
    buffer out = {.arena = a};
    for (; *text; text++) {
        if (strchr(special, *text))
            buffer_add_byte(&out, '\\');
        buffer_add_byte(&out, (uint8_t)*text);
    }
    return buffer_text(&out);
}

static const char *command_names(arena *a) {
    buffer names = {.arena = a};
    for (const command *const *cmd = all_commands; *cmd; cmd++) {
        buffer_separate(&names, " ");
        buffer_add(&names, (*cmd)->name);
    }
    return buffer_text(&names);
}

/* File names are left to readline, which quotes them and looks past a "sqlite:". */
static const char *bash_action(arena *a, const option_spec *option) {
    const char *choices = choices_of(a, option);
    return choices                ? arena_printf(a, "words='%s'", choices)
           : takes_folder(option) ? "compopt -o dirnames"
           : takes_file(option)   ? "compopt -o default"
                                  : ":";
}

static void add_bash_command(buffer *script, const command *cmd) {
    arena *a = script->arena;
    const option_list rows = option_set_rows(a, &cmd->options);
    buffer flags = {.arena = a}, arguments = {.arena = a};
    buffer_printf(script, "    %s)\n        case $previous in\n", cmd->name);
    for (size_t i = 0; i < rows.count; i++) {
        const option_spec *option = rows.items[i];
        if (option->positional) {
            buffer_printf(&arguments, "%s; ", bash_action(a, option));
            continue;
        }
        buffer_printf(&flags, " --%s", option->name);
        if (option->value_name)
            buffer_printf(script, "        --%s) %s ;;\n", option->name, bash_action(a, option));
    }
    buffer_printf(script,
                  "        *) if [[ $word == -* ]]; then words='%s'; else %sfi ;;\n"
                  "        esac ;;\n",
                  buffer_text(&flags), arguments.bytes ? buffer_text(&arguments) : ":; ");
}

static void add_bash(buffer *script) {
    const char *names = command_names(script->arena);
    buffer_printf(script,
                  "# bash completion for dredge\n"
                  "_dredge() {\n"
                  "    local word=$2 previous=$3 command=${COMP_WORDS[1]} words=\n"
                  "    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}\n"
                  "    ((COMP_CWORD == 1)) && command=\n"
                  "    case $command in\n"
                  "    '') words='%s help --help --version' ;;\n"
                  "    help) words='%s' ;;\n",
                  names, names);
    for (const command *const *cmd = all_commands; *cmd; cmd++)
        add_bash_command(script, *cmd);
    buffer_add(script, "    esac\n"
                       "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n"
                       "}\n"
                       "complete -F _dredge dredge\n");
}

static const char *zsh_action(arena *a, const option_spec *option) {
    const char *choices = choices_of(a, option);
    if (choices)
        return arena_printf(a, option->kind == OPT_STEPS ? "_values -s , step %s" : "(%s)",
                            choices);
    return takes_folder(option) ? "_files -/" : takes_file(option) ? "_dredge_path" : " ";
}

static void add_zsh_word(buffer *script, const char *text) {
    buffer_printf(script, " \\\n            \"%s\"", escaped(script->arena, text, "\"$`\\"));
}

static void add_zsh_option(buffer *script, const command *cmd, const option_spec *option) {
    arena *a = script->arena;
    const char *value =
        !option->value_name
            ? ""
            : arena_printf(a, ":%s:%s", escaped(a, option->value_name, ":"), zsh_action(a, option));
    if (option->positional) {
        add_zsh_word(script, value);
        return;
    }
    const char *gist = escaped(a, gist_of(a, cmd, option), "[]\\");
    const bool repeats = option->kind == OPT_LIST || option->kind == OPT_STEPS;
    add_zsh_word(script, arena_printf(a, "%s--%s%s[%s]%s", repeats ? "*" : "", option->name,
                                      *value ? "=" : "", gist, value));
    if (option->letter)
        add_zsh_word(script, arena_printf(a, "-%c[%s]%s", option->letter, gist, value));
}

static void add_zsh(buffer *script) {
    arena *a = script->arena;
    buffer_add(script, "#compdef dredge\n"
                       "_dredge_path() {\n"
                       "    compset -P '(ducklake:|)(sqlite:|duckdb:|)'\n"
                       "    _files\n"
                       "}\n"
                       "_dredge() {\n"
                       "    if ((CURRENT == 2)) || [[ $words[2] == help ]]; then\n"
                       "        local -a names\n"
                       "        set -A names");
    for (const command *const *cmd = all_commands; *cmd; cmd++)
        add_zsh_word(script, arena_printf(a, "%s:%s", (*cmd)->name, (*cmd)->summary));
    buffer_add(script, "\n"
                       "        [[ $PREFIX == -* ]] && names=(--help --version)\n"
                       "        _describe command names\n"
                       "        return\n"
                       "    fi\n"
                       "    shift words\n"
                       "    ((CURRENT--))\n"
                       "    case $words[1] in\n");
    for (const command *const *cmd = all_commands; *cmd; cmd++) {
        buffer_printf(script, "    %s)\n        _arguments -S :", (*cmd)->name);
        const option_list rows = option_set_rows(a, &(*cmd)->options);
        for (size_t i = 0; i < rows.count; i++)
            add_zsh_option(script, *cmd, rows.items[i]);
        buffer_add(script, " ;;\n");
    }
    buffer_add(script, "    esac\n"
                       "}\n"
                       "# Loaded from fpath, this file is the function's first call.\n"
                       "if [[ $funcstack[1] == _dredge ]]; then\n"
                       "    _dredge \"$@\"\n"
                       "else\n"
                       "    compdef _dredge dredge\n"
                       "fi\n");
}

static void add_fish_option(buffer *script, const command *cmd, const option_spec *option) {
    arena *a = script->arena;
    const char *choices = choices_of(a, option);
    const char *values = choices                ? arena_printf(a, " -f -a '%s'", choices)
                         : takes_folder(option) ? " -f -a '(__fish_complete_directories)'"
                         : takes_file(option)   ? " -F"
                                                : NULL;
    if (option->positional && !values)
        return;
    buffer_printf(script, "complete -c dredge -n '__dredge_in %s'", cmd->name);
    if (option->letter)
        buffer_printf(script, " -s %c", option->letter);
    if (!option->positional)
        buffer_printf(script, " -l %s%s -d '%s'", option->name, option->value_name ? " -r" : "",
                      escaped(a, gist_of(a, cmd, option), "'\\"));
    buffer_printf(script, "%s\n", values ? values : " -f");
}

static void add_fish(buffer *script) {
    arena *a = script->arena;
    buffer_add(script, "# fish completion for dredge\n"
                       "function __dredge_in\n"
                       "    set -l words (commandline -opc)\n"
                       "    contains -- \"$words[2]\" $argv\n"
                       "end\n"
                       "complete -c dredge -f\n"
                       "complete -c dredge -n '__dredge_in \"\"' -l help -l version\n");
    for (const command *const *cmd = all_commands; *cmd; cmd++) {
        buffer_printf(script, "complete -c dredge -n '__dredge_in \"\" help' -a %s -d '%s'\n",
                      (*cmd)->name, escaped(a, (*cmd)->summary, "'\\"));
        const option_list rows = option_set_rows(a, &(*cmd)->options);
        for (size_t i = 0; i < rows.count; i++)
            add_fish_option(script, *cmd, rows.items[i]);
    }
}

typedef struct completion_settings {
    const char *shell;
} completion_settings;

static const option_spec completion_options[] = {
    {.name = "shell",
     .value_name = "bash|zsh|fish",
     .kind = OPT_TEXT,
     .positional = true,
     .required = true,
     OWN_FIELD(completion_settings, shell),
     .help = "The shell to print the script for."},
    {0},
};

static status answer(json_t *document, arena *a, settings *s, console *c, error *err) {
    (void)c;
    const completion_settings *own = s->own;
    const char *shell = path_name(own->shell); /* so that $SHELL will do */
    buffer script = {.arena = a};
    if (strcasecmp(shell, "bash") == 0)
        add_bash(&script);
    else if (strcasecmp(shell, "zsh") == 0)
        add_zsh(&script);
    else if (strcasecmp(shell, "fish") == 0)
        add_fish(&script);
    else
        return fail(err, INVALID, "there is no completion for %s; give bash, zsh or fish",
                    argument_mention(a, own->shell));
    json_object_set_new(document, "script", json_text(buffer_text(&script)));
    if (!s->json)
        fputs(buffer_text(&script), stdout);
    return OK;
}

const command completion_command = {
    .name = "completion",
    .options = {{completion_options}, sizeof(completion_settings)},
    .summary = "Print a completion script for bash, zsh or fish",
    .description = "The script completes commands, flags and paths. `make install` and the\n"
                   "packages install all three.\n",
    .closing = "Examples:\n"
               "  source <(dredge completion bash)\n"
               "  source <(dredge completion zsh)    # after compinit\n"
               "  dredge completion fish | source\n",
    .answer = answer,
};
