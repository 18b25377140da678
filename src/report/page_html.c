#include "report/page_html.h"

#include "base/printable.h"
#include "report/drawing.h"
#include "report/number.h"

static const char style[] =
    ":root{color-scheme:light dark;--page:#f5f6f8;--card:#fff;--ink:#1c2430;--soft:#5b6675;--line:#dde1e7;"
    "--code:#f1f3f6;--lost:#c62f3e;--failed:#c26a00;--risk:#3d74c4;--fix:#1b7a4b}\n"
    "@media(prefers-color-scheme:dark){:root{--page:#12161c;--card:#1b212a;--ink:#e4e8ee;--soft:#98a3b3;"
    "--line:#303946;--code:#242c37;--lost:#ff7581;--failed:#f0a545;--risk:#74a7f0;--fix:#5fcf96}}\n"
    "*{box-sizing:border-box}\n"
    "body{margin:0;background:var(--page);color:var(--ink);font:15px/1.45 system-ui,'Liberation Sans',sans-serif}\n"
    "main{max-width:1060px;margin:auto;padding:24px 20px 48px;overflow-wrap:anywhere}\n"
    "h1{margin:0;font-size:24px}h2{margin:28px 0 10px;font-size:18px}h3{margin:0;font-size:15px}\n"
    "p{margin:6px 0;color:var(--soft)}\n"
    ".none{--tone:var(--soft)}.risk{--tone:var(--risk)}.failed{--tone:var(--failed)}.lost{--tone:var(--lost)}\n"
    ".figures{display:grid;grid-template-columns:repeat(auto-fit,minmax(150px,1fr));gap:10px;margin:16px 0 10px}\n"
    ".figures div,article,figure,.table,.warning{background:var(--card);border:1px solid var(--line);"
    "border-radius:8px;padding:10px 14px}\n"
    ".figures b{display:block;font-size:26px;color:var(--tone)}.figures span{color:var(--soft);font-size:13px}\n"
    "article,.warning{margin:10px 0;border-left:4px solid var(--tone);break-inside:avoid}.warning{color:var(--ink)}\n"
    "header{display:flex;flex-wrap:wrap;gap:2px 16px;justify-content:space-between}\n"
    "header span{color:var(--tone);font-weight:600}\n"
    "dl{display:grid;grid-template-columns:76px minmax(0,1fr);gap:4px 10px;margin:8px 0 2px;font-size:14px}\n"
    "dt{color:var(--soft)}dd{margin:0}.fix{color:var(--fix)}\n"
    "code{display:block;padding:2px 8px;border-radius:4px;background:var(--code);max-height:12em;overflow:auto;"
    "font:13px/1.5 ui-monospace,'Liberation Mono',monospace}\n"
    ".table,figure{margin:10px 0;overflow-x:auto}table{width:100%;border-collapse:collapse;font-size:14px}\n"
    "td,th{padding:6px 8px;text-align:right;overflow-wrap:normal;font-variant-numeric:tabular-nums}\n"
    "th{color:var(--soft);font-weight:500}td{border-top:1px solid var(--line)}\n"
    "tr>:first-child,tr>:last-child{text-align:left}\n"
    "figcaption{display:flex;flex-wrap:wrap;gap:2px 18px;color:var(--soft);font-size:13px}\n"
    "figcaption i{display:inline-block;width:10px;height:10px;margin-right:6px;border-radius:2px;"
    "background:var(--tone)}\n"
    "svg{display:block;margin:auto}svg text{fill:var(--soft);font-size:12px}\n"
    "svg{width:100%;min-width:640px}#timeline rect{fill:var(--tone)}#timeline line{stroke:var(--line)}\n"
    ".node rect{fill:var(--code);stroke:var(--tone);stroke-width:1.5}\n"
    ".node text{fill:var(--ink);font:13px ui-monospace,'Liberation Mono',monospace}\n"
    ".edge{fill:none;stroke:var(--tone);stroke-width:1.5}.edge.lost{stroke-width:2}.misfit{stroke-dasharray:6 4}\n"
    "marker path{fill:var(--tone)}\n";

static const char *tone(Harm harm)
{
    static const char *const names[] = {[HARM_NONE] = "none",
                                        [HARM_HANDLED] = "risk",
                                        [HARM_WARNED] = "risk",
                                        [HARM_FAILED] = "failed",
                                        [HARM_LOST] = "lost"};
    return names[harm];
}

static void put(Buffer *out, const char *before, const char *text, const char *after)
{
    buffer_append_string(out, before);
    printable_append(out, text_of(text), PRINT_HTML);
    buffer_append_string(out, after);
}

static void begin(Buffer *out, const char *title, const char *subtitle)
{
    put(out,
        "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
        "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n"
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
        "<title>",
        title, "</title>\n");
    buffer_printf(out, "<style>\n%s</style>\n<main>\n", style);
    put(out, "<h1>", title, "</h1>\n");
    put(out, "<p>", subtitle, "</p>\n");
}

static void figures(Buffer *out, const Figure *list, size_t count)
{
    buffer_append_string(out, "<div class=\"figures\">\n");
    FOR_EACH (figure, list, count) {
        buffer_printf(out, "<div class=\"%s\"><b>%s</b>", tone(figure->count ? figure->harm : HARM_NONE),
                      number_text(figure->count).text);
        put(out, "<span>", figure->label, "</span></div>\n");
    }
    buffer_append_string(out, "</div>\n");
}

static void heading(Buffer *out, const char *text)
{
    put(out, "<h2>", text, "</h2>\n");
}

static void paragraph(Buffer *out, Harm harm, const char *text)
{
    buffer_printf(out, "<p class=\"%s%s\">", harm == HARM_NONE ? "" : "warning ", tone(harm));
    put(out, "", text, "</p>\n");
}

static void begin_card(Buffer *out, Harm harm, const char *title, const char *verdict)
{
    buffer_printf(out, "<article class=\"%s\">", tone(harm));
    put(out, "<header><h3>", title, "</h3>");
    put(out, "<span>", verdict, "</span></header>\n<dl>\n");
}

static void item(Buffer *out, ItemKind kind, const char *label, const char *text)
{
    put(out, "<dt>", label, "</dt>");
    if (kind == ITEM_SQL)
        put(out, "<dd><code>", text, "</code></dd>\n");
    else
        put(out, kind == ITEM_FIX ? "<dd class=\"fix\">" : "<dd>", text, "</dd>\n");
}

static void end_card(Buffer *out)
{
    buffer_append_string(out, "</dl></article>\n");
}

static void table(Buffer *out, const char *const *cells, size_t columns, size_t rows)
{
    buffer_append_string(out, "<div class=\"table\"><table>\n");
    for (size_t row = 0; row < rows; row++) {
        buffer_append_string(out, "<tr>");
        for (size_t column = 0; column < columns; column++)
            put(out, row ? "<td>" : "<th>", cells[row * columns + column], row ? "</td>" : "</th>");
        buffer_append_string(out, "</tr>\n");
    }
    buffer_append_string(out, "</table></div>\n");
}

static void end(Buffer *out)
{
    buffer_append_string(out, "</main>\n</html>\n");
}

const Page html_page = {
    .begin = begin,
    .figures = figures,
    .heading = heading,
    .paragraph = paragraph,
    .begin_card = begin_card,
    .item = item,
    .end_card = end_card,
    .table = table,
    .timeline = draw_timeline,
    .graph = draw_graph,
    .end = end,
};
