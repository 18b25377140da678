/* The tree is built from libyaml's events, since its own loader has no limit on depth or on aliases. */
#include "config/rules_document.h"

#include "base/hash.h"
#include "base/printable.h"
#include "base/utf8.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <yaml.h>

enum { DEEPEST = 16, HEAVIEST = 1000000, BYTES_PER_WEIGHT = 16, MOST_FAULTS = 20000, LONGEST_QUOTE = 80 };

typedef struct {
    int line;
    size_t order;
    const char *cause;
} Fault;

typedef struct {
    const YamlNode *node;
    UT_hash_handle hh;
} Anchor;

typedef struct {
    RulesDocument *document;
    Text yaml;
    yaml_parser_t parser;
    yaml_event_t event;
    Anchor *anchors;
    size_t weight;
} YamlReader;

void rules_document_fault(RulesDocument *document, int line, const char *format, ...)
{
    if (++document->fault_count > MOST_FAULTS)
        return;
    char cause[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    Fault fault = {.line = line, .order = document->fault_count, .cause = arena_string(&document->arena, cause)};
    BUFFER_PUSH(&document->faults, fault);
}

const char *rules_document_quote(RulesDocument *document, const char *text)
{
    if (document->fault_count >= MOST_FAULTS)
        return "";
    size_t length = utf8_cut((Text){text, strnlen(text, LONGEST_QUOTE + 1)}, LONGEST_QUOTE).length;
    Buffer quoted = {0};
    buffer_append_char(&quoted, '\'');
    printable_append(&quoted, (Text){text, length}, PRINT_ESCAPED);
    buffer_append_string(&quoted, text[length] ? "...'" : "'");
    const char *copy = arena_text(&document->arena, buffer_text(&quoted));
    buffer_free(&quoted);
    return copy;
}

static int compare_faults(const void *left_item, const void *right_item)
{
    const Fault *left = left_item;
    const Fault *right = right_item;
    if (left->line != right->line)
        return left->line < right->line ? -1 : 1;
    return left->order < right->order ? -1 : 1;
}

void rules_document_report(RulesDocument *document, const char *file_name, Buffer *out)
{
    Fault *faults = BUFFER_ITEMS(&document->faults, Fault);
    size_t count = BUFFER_COUNT(&document->faults, Fault);
    if (count)
        qsort(faults, count, sizeof *faults, compare_faults);
    for (size_t i = 0; i < count; i++) {
        bool is_repeat =
            i > 0 && faults[i].line == faults[i - 1].line && strcmp(faults[i].cause, faults[i - 1].cause) == 0;
        if (!is_repeat)
            buffer_printf(out, "%s:%d: %s\n", file_name, faults[i].line, faults[i].cause);
    }
    if (document->fault_count > count)
        buffer_printf(out, "%s: and %zu more faults\n", file_name, document->fault_count - count);
}

void rules_document_free(RulesDocument *document)
{
    arena_free(&document->arena);
    buffer_free(&document->faults);
}

/* The start of the line that holds `offset`, or of the line with this number, whichever comes first. */
static Text seek_line(Text yaml, size_t offset, int *line)
{
    size_t start = 0;
    int number = 1;
    for (size_t at = 0; at < offset && at < yaml.length && number != *line; at++) {
        bool is_lone_return = yaml.data[at] == '\r' && (at + 1 == yaml.length || yaml.data[at + 1] != '\n');
        if (yaml.data[at] == '\n' || is_lone_return) {
            number++;
            start = at + 1;
        }
    }
    *line = number;
    size_t end = start;
    while (end < yaml.length && yaml.data[end] != '\n' && yaml.data[end] != '\r')
        end++;
    return text_slice(yaml, start, end);
}

static bool holds(Text text, const char *part)
{
    return text.length && memmem(text.data, text.length, part, strlen(part));
}

static const char *syntax_advice(Text line)
{
    if (holds(line, "\t"))
        return "; this line has a tab, and YAML is indented with spaces";
    if (holds(line, "\xC2\xA0"))
        return "; this line has a no-break space where YAML needs a plain one";
    if (holds(line, "```"))
        return "; remove the Markdown fence";
    if (holds(line, "\"."))
        return "; put a name that starts with a double quote in single quotes, as in '\"Shop\".\"Items\"'";
    if (holds(line, "*"))
        return "; put a pattern that starts with * in quotes";
    return "";
}

static void report_syntax(YamlReader *reader)
{
    const yaml_parser_t *parser = &reader->parser;
    const char *problem = parser->problem ? parser->problem : "out of memory";
    int line = 0;
    if (parser->error == YAML_READER_ERROR) {
        (void)seek_line(reader->yaml, parser->problem_offset, &line);
        rules_document_fault(reader->document, line, "this is not UTF-8 text (%s); save the file as UTF-8", problem);
        return;
    }
    /* The parser takes such a line for plain text, and stumbles only later. */
    const char *glued = reader->yaml.length ? memmem(reader->yaml.data, reader->yaml.length, ":\xC2\xA0", 3) : NULL;
    if (glued) {
        (void)seek_line(reader->yaml, (size_t)(glued - reader->yaml.data), &line);
        rules_document_fault(reader->document, line, "a no-break space follows the colon; YAML needs a plain one");
    }
    line = (int)parser->problem_mark.line + 1;
    int found_line = line;
    const char *advice = syntax_advice(seek_line(reader->yaml, reader->yaml.length, &found_line));
    if (parser->context)
        rules_document_fault(reader->document, line, "bad YAML: %s, %s that starts on line %zu%s", problem,
                             parser->context, parser->context_mark.line + 1, advice);
    else
        rules_document_fault(reader->document, line, "bad YAML: %s%s", problem, advice);
}

static bool advance(YamlReader *reader)
{
    yaml_event_delete(&reader->event);
    if (yaml_parser_parse(&reader->parser, &reader->event))
        return true;
    report_syntax(reader);
    return false;
}

static int current_line(const YamlReader *reader)
{
    return (int)reader->event.start_mark.line + 1;
}

static bool add_weight(YamlReader *reader, size_t weight)
{
    reader->weight += weight;
    if (reader->weight > HEAVIEST)
        rules_document_fault(reader->document, current_line(reader),
                             "with its aliases written out, the file has more than %d values", HEAVIEST);
    return reader->weight <= HEAVIEST;
}

static const YamlNode *read_alias(YamlReader *reader)
{
    const char *name = (const char *)reader->event.data.alias.anchor;
    Anchor *anchor = NULL;
    HASH_FIND_STR(reader->anchors, name, anchor);
    if (anchor)
        return add_weight(reader, anchor->node->weight) ? anchor->node : NULL;
    rules_document_fault(reader->document, current_line(reader),
                         "the alias %s has no finished anchor before it; put a pattern that starts with * in quotes",
                         rules_document_quote(reader->document, name));
    return NULL;
}

static void remember_anchor(YamlReader *reader, const char *name, const YamlNode *node)
{
    Anchor *anchor = NULL;
    HASH_FIND_STR(reader->anchors, name, anchor);
    if (!anchor) {
        anchor = ARENA_NEW(&reader->document->arena, Anchor, 1);
        HASH_ADD_KEYPTR(hh, reader->anchors, name, (unsigned)strlen(name), anchor);
    }
    anchor->node = node;
}

static bool read_scalar(YamlReader *reader, YamlNode *node)
{
    Text text = {(const char *)reader->event.data.scalar.value, reader->event.data.scalar.length};
    if (memchr(text.data, '\0', text.length))
        rules_document_fault(reader->document, node->line, "a value holds a NUL character");
    while (text.length && isspace((unsigned char)text.data[0]))
        text = text_from(text, 1);
    while (text.length && isspace((unsigned char)text.data[text.length - 1]))
        text.length--;
    bool is_null = text.length == 0 || text_is(text, "~") || text_is_ignoring_case(text, "null");
    if (!is_null || reader->event.data.scalar.style != YAML_PLAIN_SCALAR_STYLE) {
        node->kind = YAML_TEXT;
        node->text = arena_text(&reader->document->arena, text);
    }
    return add_weight(reader, text.length / BYTES_PER_WEIGHT);
}

static void merge_maps(YamlReader *reader, const YamlNode *source, int line, Buffer *merged)
{
    const YamlNode *const *maps = &source;
    size_t count = 1;
    if (source->kind == YAML_LIST) {
        maps = source->items;
        count = source->count;
    }
    FOR_EACH (map, maps, count) {
        if ((*map)->kind == YAML_MAP)
            buffer_append(merged, (const void *)(*map)->items, (*map)->count * sizeof(YamlNode *));
        else
            rules_document_fault(reader->document, line, "'<<' takes the alias of a set of keys");
    }
}

static const YamlNode *read_node(YamlReader *reader, int depth);

static bool read_items(YamlReader *reader, YamlNode *node, int depth)
{
    Buffer items = {0};
    Buffer merged = {0};
    const YamlNode *pair[2] = {0};
    size_t width = node->kind == YAML_MAP ? 2 : 1;
    bool is_read = false;
    for (size_t at = 0; advance(reader); at = (at + 1) % width) {
        is_read = reader->event.type == YAML_SEQUENCE_END_EVENT || reader->event.type == YAML_MAPPING_END_EVENT;
        pair[at] = is_read ? NULL : read_node(reader, depth + 1);
        if (!pair[at])
            break;
        if (at == 1 && strcmp(pair[0]->text, "<<") == 0)
            merge_maps(reader, pair[1], pair[0]->line, &merged);
        else if (at + 1 == width)
            buffer_append(&items, (const void *)pair, width * sizeof(YamlNode *));
    }
    node->own_count = BUFFER_COUNT(&items, YamlNode *);
    buffer_append_text(&items, buffer_text(&merged));
    node->count = BUFFER_COUNT(&items, YamlNode *);
    node->items = (const YamlNode **)arena_copy(&reader->document->arena, items.data, items.length);
    if (items.failed || merged.failed)
        rules_document_fault(reader->document, node->line, "out of memory");
    buffer_free(&items);
    buffer_free(&merged);
    return is_read;
}

static const YamlNode *read_node(YamlReader *reader, int depth)
{
    const yaml_event_t *event = &reader->event;
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(reader);
    if (depth > DEEPEST) {
        rules_document_fault(reader->document, current_line(reader), "nested more than %d levels deep", DEEPEST);
        return NULL;
    }
    YamlNode *node = ARENA_NEW(&reader->document->arena, YamlNode, 1);
    *node = (YamlNode){.line = current_line(reader), .text = ""};
    const yaml_char_t *written_anchor = event->data.scalar.anchor;
    if (event->type == YAML_SEQUENCE_START_EVENT) {
        node->kind = YAML_LIST;
        written_anchor = event->data.sequence_start.anchor;
    } else if (event->type == YAML_MAPPING_START_EVENT) {
        node->kind = YAML_MAP;
        written_anchor = event->data.mapping_start.anchor;
    }
    const char *anchor = arena_string(&reader->document->arena, (const char *)written_anchor);
    size_t weight_before = reader->weight;
    if (!add_weight(reader, 1))
        return NULL;
    if (!(node->kind == YAML_NOTHING ? read_scalar(reader, node) : read_items(reader, node, depth)))
        return NULL;
    node->weight = reader->weight - weight_before;
    if (anchor)
        remember_anchor(reader, anchor, node);
    return node;
}

static const YamlNode *read_stream(YamlReader *reader)
{
    static const YamlNode nothing = {.line = 1, .text = ""};
    const YamlNode *root = &nothing;
    while (advance(reader)) {
        if (reader->event.type == YAML_STREAM_END_EVENT)
            return root;
        if (reader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        int line = current_line(reader);
        const YamlNode *node = advance(reader) ? read_node(reader, 0) : NULL;
        if (!node)
            return NULL;
        if (root->kind == YAML_NOTHING)
            root = node;
        else if (node->kind != YAML_NOTHING)
            rules_document_fault(reader->document, line, "a second YAML document starts here; remove the '---'");
    }
    return NULL;
}

const YamlNode *rules_document_read(RulesDocument *document, Text yaml)
{
    YamlReader reader = {.document = document, .yaml = yaml};
    if (!yaml_parser_initialize(&reader.parser)) {
        report_syntax(&reader);
        return NULL;
    }
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)(yaml.data ? yaml.data : ""), yaml.length);
    const YamlNode *root = read_stream(&reader);
    HASH_CLEAR(hh, reader.anchors);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    return root;
}
