/* The YAML of a rules file as a tree with line numbers, and the faults found in it. Aliases are shared nodes, and merge
 * keys are already applied. The document owns every node. */
#ifndef LOCKGATE_CONFIG_RULES_DOCUMENT_H
#define LOCKGATE_CONFIG_RULES_DOCUMENT_H

#include "base/arena.h"
#include "base/buffer.h"

typedef enum { YAML_NOTHING, YAML_TEXT, YAML_LIST, YAML_MAP } YamlKind;

typedef struct YamlNode {
    YamlKind kind;
    int line;
    const char *text;              /* without blanks around it; "" unless YAML_TEXT */
    const struct YamlNode **items; /* of a map: key, value, key, value */
    size_t count;
    size_t own_count; /* later items were merged in with `<<`, and yield to earlier ones */
    size_t weight;    /* its size with every alias written out */
} YamlNode;

/* All zeroes is an empty one. */
typedef struct {
    Arena arena;
    Buffer faults;
    size_t fault_count;
} RulesDocument;

/* NULL, with a fault, if it is not YAML. */
const YamlNode *rules_document_read(RulesDocument *document, Text yaml);
PRINTF_LIKE(3, 4) void rules_document_fault(RulesDocument *document, int line, const char *format, ...);
/* The text in quotes for a message: short, and safe on a terminal. */
const char *rules_document_quote(RulesDocument *document, const char *text);
/* Appends "FILE:LINE: cause" for each fault, in the file's order. */
void rules_document_report(RulesDocument *document, const char *file_name, Buffer *out);
void rules_document_free(RulesDocument *document);

#endif
