/* Reads a small document into a tree, with expat. */
#include "store/bucket/xml.h"

#include "base/text.h"

#include <expat.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_DEPTH = 16
};

typedef struct reader {
    arena *arena;
    XML_Parser parser;
    buffer text;
    int depth;
    xml_node *open[MOST_DEPTH];
    xml_node **ends[MOST_DEPTH + 1]; /* where the next element of each depth is linked */
} reader;

static void on_start(void *context, const char *name, const char **attributes) {
    reader *r = context;
    const int depth = r->depth++;
    if (depth >= MOST_DEPTH) {
        XML_StopParser(r->parser, XML_FALSE);
        return;
    }
    xml_node *node = r->open[depth] = *r->ends[depth] = NEW(r->arena, xml_node);
    node->name = arena_strdup(r->arena, name);
    for (; *attributes; attributes += 2)
        node->encoded |= text_equal(attributes[0], "Encoded") && text_equal(attributes[1], "true");
    r->ends[depth] = &node->next;
    r->ends[depth + 1] = &node->children;
    buffer_clear(&r->text);
}

static void on_end(void *context, const char *name) {
    (void)name;
    reader *r = context;
    if (--r->depth >= MOST_DEPTH)
        return;
    xml_node *node = r->open[r->depth];
    node->text = node->children ? "" : arena_strdup(r->arena, buffer_text(&r->text));
}

static void on_text(void *context, const char *text, int bytes) {
    buffer_append(&((reader *)context)->text, text, (size_t)bytes);
}

static void on_doctype(void *context, const char *name, const char *system_id,
                       const char *public_id, int has_subset) {
    (void)name, (void)system_id, (void)public_id, (void)has_subset;
    XML_StopParser(((reader *)context)->parser, XML_FALSE);
}

const xml_node *xml_parse(arena *a, const char *data, size_t bytes) {
    xml_node *root = NULL;
    reader r = {.arena = a, .parser = XML_ParserCreate(NULL), .text.arena = a, .ends = {&root}};
    if (!r.parser)
        abort(); /* out of memory */
    XML_SetUserData(r.parser, &r);
    XML_SetElementHandler(r.parser, on_start, on_end);
    XML_SetCharacterDataHandler(r.parser, on_text);
    XML_SetStartDoctypeDeclHandler(r.parser, on_doctype);
    /* Spaces keep a slow reply alive, and may precede its declaration. */
    for (; bytes > 0 && (*data == ' ' || *data == '\r' || *data == '\n'); bytes--)
        data++;
    const bool whole =
        bytes <= INT_MAX && XML_Parse(r.parser, data, (int)bytes, XML_TRUE) == XML_STATUS_OK;
    XML_ParserFree(r.parser);
    return whole ? root : NULL;
}

const xml_node *xml_child(const xml_node *parent, const char *name) {
    for (const xml_node *child = parent ? parent->children : NULL; child; child = child->next)
        if (strcmp(child->name, name) == 0)
            return child;
    return NULL;
}

const char *xml_text(const xml_node *parent, const char *name) {
    const xml_node *child = xml_child(parent, name);
    return child ? child->text : NULL;
}

bool xml_can_hold(const char *text) {
    SCRATCH(a);
    return strcmp(utf8_printable(a, text), text) == 0;
}

void xml_add_element(buffer *b, const char *name, const char *text) {
    buffer_printf(b, "<%s>", name);
    while (*text) {
        const size_t bytes = strcspn(text, "<>&");
        buffer_append(b, text, bytes);
        text += bytes;
        if (*text)
            buffer_printf(b, "&#%d;", *text++);
    }
    buffer_printf(b, "</%s>", name);
}
