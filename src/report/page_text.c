#include "report/page_text.h"

#include "base/printable.h"
#include "base/utf8.h"
#include "report/number.h"

#include <assert.h>
#include <sys/param.h>

enum { MOST_COLUMNS = 16 };

static void put_line(Buffer *out, const char *before, const char *text)
{
    buffer_append_string(out, before);
    printable_append(out, text_of(text), PRINT_TERMINAL);
    buffer_append_char(out, '\n');
}

static void begin(Buffer *out, const char *title, const char *subtitle)
{
    put_line(out, "", title);
    put_line(out, "", subtitle);
}

static void figures(Buffer *out, const Figure *list, size_t count)
{
    buffer_append_char(out, '\n');
    FOR_EACH (figure, list, count)
        buffer_printf(out, "%12s  %s\n", number_text(figure->count).text, figure->label);
}

static void heading(Buffer *out, const char *text)
{
    put_line(out, "\n", text);
    for (size_t left = strlen(text); left > 0; left--)
        buffer_append_char(out, '=');
    buffer_append_char(out, '\n');
}

static void paragraph(Buffer *out, Harm harm, const char *text)
{
    put_line(out, harm == HARM_NONE ? "\n" : "\nWarning: ", text);
}

static void begin_card(Buffer *out, Harm harm, const char *title, const char *verdict)
{
    (void)harm;
    buffer_append_char(out, '\n');
    printable_append(out, text_of(title), PRINT_TERMINAL);
    put_line(out, ": ", verdict);
}

static void item(Buffer *out, ItemKind kind, const char *label, const char *text)
{
    (void)kind;
    buffer_printf(out, "   %-10s", label);
    put_line(out, " ", text);
}

static void end_card(Buffer *out)
{
    (void)out;
}

/* Leaves the text as it is shown in `shown`, and gives its characters. */
static size_t measure(const char *text, Buffer *shown)
{
    buffer_clear(shown);
    printable_append(shown, text_of(text), PRINT_TERMINAL);
    return utf8_count_characters(buffer_text(shown));
}

static void table(Buffer *out, const char *const *cells, size_t columns, size_t rows)
{
    assert(columns <= MOST_COLUMNS);
    size_t widths[MOST_COLUMNS] = {0};
    Buffer shown = {0};
    for (size_t at = 0; at < columns * rows; at++) {
        size_t width = measure(cells[at], &shown);
        widths[at % columns] = MAX(widths[at % columns], width);
    }
    buffer_append_char(out, '\n');
    for (size_t at = 0; at < columns * rows; at++) {
        size_t column = at % columns;
        int padding = (int)(widths[column] - measure(cells[at], &shown));
        if (column + 1 == columns)
            buffer_printf(out, "%s\n", buffer_string(&shown));
        else if (column == 0)
            buffer_printf(out, "%s%*s  ", buffer_string(&shown), padding, "");
        else
            buffer_printf(out, "%*s%s  ", padding, "", buffer_string(&shown));
    }
    buffer_free(&shown);
}

const Page text_page = {
    .begin = begin,
    .figures = figures,
    .heading = heading,
    .paragraph = paragraph,
    .begin_card = begin_card,
    .item = item,
    .end_card = end_card,
    .table = table,
};
