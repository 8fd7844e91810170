/* The XML of object stores' requests and replies. */
#ifndef DREDGE_STORE_BUCKET_XML_H
#define DREDGE_STORE_BUCKET_XML_H

#include "base/buffer.h"

typedef struct xml_node xml_node;
struct xml_node {
    const char *name;
    const char *text; /* "" for an element that holds others */
    bool encoded;     /* it has Encoded="true", by which Azure marks percent escapes */
    xml_node *children, *next;
};

/* The root, or NULL if the document is malformed, cut off, over 16 deep or has a DOCTYPE. */
const xml_node *xml_parse(arena *a, const char *data, size_t bytes);
const xml_node *xml_child(const xml_node *parent, const char *name); /* as the next */
/* The text of the first child of that name, or NULL. `parent` may be NULL. */
const char *xml_text(const xml_node *parent, const char *name);

/* Whether the text is sure to pass through XML unchanged. */
bool xml_can_hold(const char *text);
void xml_add_element(buffer *b, const char *name, const char *text);

#endif
