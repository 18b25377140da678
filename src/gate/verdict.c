#include "gate/verdict.h"

#include "report/lines.h"
#include "report/page_text.h"
#include "report/report.h"

static bool read_log(const GateJudging *judging, Summary *summary, Buffer *error)
{
    LogLines *lines = lines_open(&judging->log_path, 1, error);
    if (!lines)
        return false;
    RecordParser *parser = record_parser_new();
    Record record;
    for (LogLine line; lines_next(lines, &line);) {
        if (line.fault || record_parse(parser, line.text, &record))
            summary->damaged_lines++;
        else if (record.time_ms >= judging->since_ms)
            summary_add(summary, &record);
    }
    record_parser_free(parser);
    lines_close(lines);
    bool is_whole = !summary->damaged_lines && !summary->left_out && !summary->events[EVENT_DROPPED];
    if (!is_whole)
        buffer_append_string(error, "records were dropped, damaged or too many to keep, so a pattern may be missing");
    return is_whole;
}

/* Prints those that the baseline lacks, and gives their number. */
static size_t write_new(const UnsafePatterns *patterns, const Baseline *baseline, Buffer *out)
{
    Arena scratch = {0};
    const CodePath **paths = ARENA_NEW(&scratch, const CodePath *, patterns->count);
    const OrderCycle **cycles = ARENA_NEW(&scratch, const OrderCycle *, patterns->count);
    ReportCards cards = {.paths = paths, .cycles = cycles};
    FOR_EACH (pattern, patterns->items, patterns->count) {
        if (baseline_accepts(baseline, pattern))
            continue;
        if (pattern->path)
            paths[cards.path_count++] = pattern->path;
        else
            cycles[cards.cycle_count++] = pattern->cycle;
    }
    report_write_cards(&cards, &text_page, out);
    arena_free(&scratch);
    return cards.path_count + cards.cycle_count;
}

static bool judge_patterns(const GateJudging *judging, const UnsafePatterns *patterns, Buffer *out, Buffer *error)
{
    size_t new_count = write_new(patterns, judging->baseline, out), accepted = patterns->count - new_count;
    if (judging->new_baseline_path && !baseline_save(patterns, judging->new_baseline_path, error))
        return false;
    buffer_printf(out, "%slockgate run: ", new_count ? "\n" : "");
    if (judging->new_baseline_path) {
        buffer_printf(out, "%zu unsafe pattern%s accepted in %s\n", patterns->count, patterns->count == 1 ? "" : "s",
                      judging->new_baseline_path);
        return true;
    }
    buffer_printf(out, "%zu new unsafe pattern%s", new_count, new_count == 1 ? "" : "s");
    if (judging->baseline->count)
        buffer_printf(out, "; %zu of the baseline's %zu were seen", accepted, judging->baseline->count);
    buffer_append_string(out,
                         new_count ? ". Mend them, or accept them with --baseline FILE --write-baseline.\n" : "\n");
    return !new_count;
}

bool gate_judge(const GateJudging *judging, Buffer *out)
{
    Summary summary = {0};
    UnsafePatterns patterns = {0};
    Buffer error = {0};
    bool passes = read_log(judging, &summary, &error) && patterns_find(&patterns, &summary) &&
                  judge_patterns(judging, &patterns, out, &error);
    if (error.length)
        buffer_printf(out, "lockgate run: %s\n", buffer_string(&error));
    buffer_free(&error);
    patterns_free(&patterns);
    summary_free(&summary);
    return passes;
}
