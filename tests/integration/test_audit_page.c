/* The HTML report in headless Chromium. Skipped where that is not installed; CI installs it. */
#include "tests/unit/audit_kit.h"

#include <unistd.h>

/* Shows the report in a frame, and prints what the browser made of it. */
static const char inspector[] =
    "<pre></pre><iframe src=report.html width=1100 height=900></iframe><iframe src=report.html width=380></iframe>"
    "<script>onload = () => {\n"
    "const [page, narrow] = [...document.querySelectorAll('iframe')].map(frame => frame.contentDocument);\n"
    "const all = selector => [...page.querySelectorAll(selector)];\n"
    "const box = element => element.getBoundingClientRect();\n"
    "const inside = (a, b) => a.left >= b.left && a.right <= b.right && a.top >= b.top && a.bottom <= b.bottom;\n"
    "const fits = doc => doc.documentElement.scrollWidth <= doc.documentElement.clientWidth;\n"
    "const facts = {\n"
    "  headings: all('h2').map(heading => heading.textContent).join('|'),\n"
    "  foreign: all('script, img, link, iframe, [src], [href], [onerror]').length,\n"
    "  loaded: page.defaultView.performance.getEntriesByType('resource').length,\n"
    "  styled: page.defaultView.getComputedStyle(all('article')[0]).borderLeftWidth,\n"
    "  fits: fits(page) && fits(narrow),\n"
    "  lost: all('#timeline rect.lost').some(bar => box(bar).height >= 1 && box(bar).width >= 1),\n"
    "  tables: all('.node text').map(label => label.textContent).join('|'),\n"
    "  labelled: all('.node').every(node => inside(box(node.querySelector('text')), "
    "box(node.querySelector('rect')))),\n"
    "  framed: all('.node, .edge').every(part => box(part).width > 0 && inside(box(part), box(all('#graph')[0]))),\n"
    "  edges: all('.edge').length, misfits: all('.misfit').length,\n"
    "  client: all('dd').find(item => item.textContent.startsWith('user')).textContent,\n"
    "};\n"
    "document.querySelector('pre').textContent = Object.entries(facts).map(fact => fact.join('=') + '\\n').join('');\n"
    "}</script>";

static void the_page_draws_everything_loads_nothing_and_keeps_names_as_text(void **state)
{
    if (run("command -v chromium").status != 0)
        skip();
    const char *log = kit_sample_log("<img src=x onerror=\"alert(1)\">", "s.</text><script>");
    const char *folder = scratch_folder();
    audit_ok("report --html %s/report.html %s", folder, log);
    file_put(formatted("%s/inspector.html", folder), inspector);
    const char *seen = run_ok("chromium --headless --disable-gpu --disable-quic --no-first-run --disable-sync "
                              "--disable-background-networking --disable-component-update "
                              "--host-resolver-rules='MAP * ~NOTFOUND' --allow-file-access-from-files %s "
                              "--user-data-dir=%s/profile --dump-dom file://%s/inspector.html",
                              geteuid() == 0 ? "--no-sandbox" : "", folder, folder);
    assert_contains(seen,
                    "headings=Code paths, worst first|Conflicts by table|Lock order|Long and abandoned transactions|"
                    "Rule changes\n"
                    "foreign=0\nloaded=0\nstyled=4px\nfits=true\nlost=true\n"
                    "tables=public.orders|public.accounts|s.&lt;/text&gt;&lt;script&gt;\n"
                    "labelled=true\nframed=true\nedges=4\nmisfits=2\n"
                    "client=user app, database shop, application &lt;img src=x onerror=\"alert(1)\"&gt;\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_page_draws_everything_loads_nothing_and_keeps_names_as_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
