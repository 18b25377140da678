/* Any bytes as an audit log, through every reader. Nothing but text may come out, and suggested rules have to load. */
#include "config/rules.h"
#include "report/filter.h"
#include "report/page_html.h"
#include "report/page_text.h"
#include "report/report.h"
#include "report/report_json.h"
#include "report/show.h"
#include "report/verify.h"
#include "suggest/suggest.h"

#include <jansson.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool holds, const char *what, Text evidence)
{
    if (holds)
        return;
    fprintf(stderr, "%s:\n%.*s\n", what, (int)evidence.length, evidence.data);
    abort();
}

static void require_text(Buffer *out)
{
    FOR_EACH (byte, out->data, out->length)
        require((unsigned char)*byte >= ' ' ? *byte != 0x7f : *byte == '\n', "a control came out", buffer_text(out));
    json_t *string = json_stringn(buffer_string(out), out->length);
    require(string, "the output is not UTF-8", buffer_text(out));
    json_decref(string);
    buffer_clear(out);
}

/* What the writer makes of these bytes has to read back, and to verify. */
static void write_and_read(Text text, RecordParser *parser)
{
    char *string = alloc_substring(text.data, text.length);
    size_t size;
    Finding *finding = finding_copy(&(Finding){.application = string, .statement = string, .tags = text}, &size);
    Buffer body = {0}, line = {0};
    Signer *signer = signer_new(NULL, &line);
    ChainHead head = chain_origin();
    encode_finding(finding, 0, 1, false, &body);
    chain_seal(signer, &head, buffer_text(&body), SEAL_OPENS_FILE, &line);
    Text written = text_slice(buffer_text(&line), 0, line.length - 1);
    RecordFrame frame;
    Record record;
    require(frame_parse(written, &frame) && frame_follows(signer, &frame, chain_origin().hash) &&
                !record_parse(parser, written, &record),
            "a record does not read back", written);
    require_text(&line);
    signer_free(signer);
    buffer_free(&body);
    buffer_free(&line);
    free(finding);
    free(string);
}

static void write_summaries(const ReportContents *for_report, const Summary *for_rules, Buffer *out)
{
    report_write(for_report, &text_page, out);
    report_write(for_report, &html_page, out);
    require_text(out);
    report_write_json(for_report, out);
    json_t *parsed = json_loadb(out->data, out->length, 0, NULL);
    require(parsed, "the report is not JSON", buffer_text(out));
    json_decref(parsed);
    require_text(out);
    Buffer faults = {0};
    RulesDraft draft = {0};
    require(draft_open(&draft, NULL, &faults), "no draft", text_of(""));
    suggest_write(for_rules, &draft, MODE_ENFORCE, out);
    draft_free(&draft);
    const Rules *rules = rules_parse(buffer_text(out), "suggested", &faults);
    require(rules, buffer_string(&faults), buffer_text(out));
    rules_release(rules);
    buffer_free(&faults);
    require_text(out);
}

static void read_log(LogLines *lines, RecordParser *parser, Buffer *out)
{
    Buffer faults = {0};
    Verifier *verifier = verifier_new(&(VerifyOptions){0}, out);
    Verifier *lenient = verifier_new(&(VerifyOptions){.is_lenient = true}, &faults);
    RuleChanges changes = {0};
    Summary for_report = {0}, for_rules = {.names_as_rules = true};
    Filter filter = {0};
    require(!filter_add(&filter, FIELD_TABLE, text_of("products")), "no filter", text_of(""));
    Record record;
    for (LogLine line; lines_next(lines, &line);) {
        verifier_add(verifier, &line);
        verifier_add(lenient, &line);
        if (record_parse(parser, line.text, &record))
            continue;
        show_record(filter_matches(&filter, &record) ? SHOW_CSV : SHOW_TEXT, &record, line.text, out);
        show_record(SHOW_JSON, &record, line.text, out);
        rule_changes_add(&changes, &record, &filter);
        summary_add(&for_report, &record);
        summary_add(&for_rules, &record);
    }
    VerifyResult result = verifier_finish(verifier);
    verify_append_verdict(&result, out);
    ReportContents contents = {.summary = &for_report, .rule_changes = &changes, .top = 5};
    contents.chain = verifier_finish(lenient);
    contents.chain_faults = buffer_text(&faults);
    write_summaries(&contents, &for_rules, out);
    rule_changes_free(&changes);
    buffer_free(&faults);
    summary_free(&for_report);
    summary_free(&for_rules);
    filter_free(&filter);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Text input = {(const char *)data, size};
    int fd = memfd_create("log", 0);
    require(write(fd, data, size) == (ssize_t)size, "no scratch file", text_of(""));
    char name[32], *names[] = {name};
    snprintf(name, sizeof name, "/proc/self/fd/%d", fd);
    Buffer out = {0};
    RecordParser *parser = record_parser_new();
    LogLines *lines = lines_open(names, 1, &out);
    if (lines)
        read_log(lines, parser, &out);
    write_and_read(text_slice(input, 0, size < 300 ? size : 300), parser);
    lines_close(lines);
    record_parser_free(parser);
    buffer_free(&out);
    close(fd);
    return 0;
}
