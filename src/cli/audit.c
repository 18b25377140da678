#include "cli/audit.h"

#include "audit/clock.h"
#include "base/printable.h"
#include "cli/audit_flags.h"
#include "cli/commands.h"
#include "report/number.h"
#include "report/page_html.h"
#include "report/page_text.h"
#include "report/report.h"
#include "report/report_json.h"
#include "suggest/suggest.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PROGRESS_LINES = 8192, PROGRESS_MS = 100, MOST_DAMAGE_TOLD = 50 };

typedef struct {
    const AuditFlags *flags;
    LogLines *lines;
    RecordParser *parser;
    Verifier *verifier;        /* these two see every line, whatever the filter; */
    RuleChanges *rule_changes; /* NULL if the command has no use for them */
    LogLine line;
    uint64_t line_count, damaged_lines;
    bool shows_progress, has_shown_progress;
    int64_t next_progress_ms;
    Buffer out;
} LogReading;

static void erase_progress(LogReading *reading)
{
    if (reading->has_shown_progress)
        (void)fputs("\r\033[K", stderr);
    reading->has_shown_progress = false;
}

static void show_progress(LogReading *reading)
{
    if (clock_steady_ms() < reading->next_progress_ms)
        return;
    reading->next_progress_ms = clock_steady_ms() + PROGRESS_MS;
    reading->has_shown_progress = true;
    int percent = lines_percent(reading->lines);
    (void)fprintf(stderr, "\rreading: %s records", number_text(reading->line_count).text);
    if (percent >= 0)
        (void)fprintf(stderr, ", %d%%", percent);
}

static bool next_line(LogReading *reading)
{
    if (!lines_next(reading->lines, &reading->line)) {
        erase_progress(reading);
        return false;
    }
    if (reading->verifier)
        verifier_add(reading->verifier, &reading->line);
    if (++reading->line_count % PROGRESS_LINES == 0 && reading->shows_progress)
        show_progress(reading);
    return true;
}

static void tell_of_line(LogReading *reading, const char *message)
{
    Buffer file = {0};
    printable_append(&file, text_of(reading->line.file), PRINT_TERMINAL);
    erase_progress(reading);
    (void)fprintf(stderr, "%s:%" PRIu64 ": %s\n", buffer_string(&file), reading->line.number, message);
    buffer_free(&file);
}

/* The next one that passes the filter. */
static bool next_record(LogReading *reading, Record *record)
{
    while (next_line(reading)) {
        const LogLine *line = &reading->line;
        const char *fault = line->fault ? line->fault : record_parse(reading->parser, line->text, record);
        if (!fault && reading->rule_changes)
            rule_changes_add(reading->rule_changes, record, &reading->flags->filter);
        if (!fault && filter_matches(&reading->flags->filter, record))
            return true;
        if (fault && line->is_torn)
            tell_of_line(reading, "note: the last line is incomplete");
        else if (fault && (line->fault || line->text.length) && ++reading->damaged_lines <= MOST_DAMAGE_TOLD)
            tell_of_line(reading, fault);
    }
    if (reading->damaged_lines > MOST_DAMAGE_TOLD)
        (void)fprintf(stderr, "lockgate audit: %" PRIu64 " damaged lines in all\n", reading->damaged_lines);
    return false;
}

/* Writes and empties the buffer. */
static bool emit(Buffer *out, FILE *file)
{
    bool is_whole = !out->failed && (!out->length || fwrite(out->data, out->length, 1, file) == 1);
    if (out->failed)
        (void)fputs("lockgate audit: out of memory\n", stderr);
    buffer_clear(out);
    return is_whole;
}

static void flush_output(void)
{
    (void)fflush(stdout);
}

static int run_show(LogReading *reading)
{
    reading->shows_progress &= !isatty(STDOUT_FILENO) && !reading->flags->follows;
    if (reading->flags->follows)
        lines_follow(reading->lines);
    lines_on_idle(reading->lines, flush_output);
    show_header(reading->flags->format, &reading->out);
    Record record;
    while (emit(&reading->out, stdout) && !ferror(stdout)) {
        if (!next_record(reading, &record))
            return reading->damaged_lines ? EXIT_FAILED : EXIT_FINE;
        show_record(reading->flags->format, &record, reading->line.text, &reading->out);
    }
    (void)fputs("lockgate audit show: could not write to standard output\n", stderr);
    return EXIT_FAILED;
}

/* In `--html audit.jsonl*` the shell makes a log the page's name. */
static bool holds_log(const char *path)
{
    char start[8];
    struct stat status;
    int fd = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    ssize_t size = fd < 0 ? 0 : read(fd, start, sizeof start);
    if (fd >= 0)
        close(fd);
    return size > 0 && (start[0] == '{' || start[0] == '\x1f');
}

/* The page tells what the log tells, so it is as private. */
static bool save_page(const char *path, Buffer *page)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "w");
    bool is_saved = file && emit(page, file);
    if (file && fclose(file) != 0)
        is_saved = false;
    if (!is_saved)
        (void)fprintf(stderr, "lockgate audit report: cannot write %s: %s\n", path, strerror(errno));
    return is_saved;
}

static void summarize(LogReading *reading, Summary *summary)
{
    Record record;
    while (next_record(reading, &record))
        summary_add(summary, &record);
    summary->damaged_lines = reading->damaged_lines;
}

static int run_suggest(LogReading *reading)
{
    const char *path = reading->flags->rules_path;
    RulesDraft draft = {0};
    bool is_open = draft_open(&draft, path, &reading->out);
    /* `suggest --rules rules.yaml > rules.yaml` has emptied the file before this runs. */
    if (is_open && path && draft.rules->is_blank)
        buffer_printf(&reading->out, "%s:1: the file is empty; send the output to another file\n", path);
    if (reading->out.length) {
        (void)fputs(buffer_string(&reading->out), stderr);
        draft_free(&draft);
        return EXIT_USAGE;
    }
    Summary summary = {.names_as_rules = true};
    summarize(reading, &summary);
    suggest_write(&summary, &draft, reading->flags->observes ? MODE_OBSERVE : MODE_ENFORCE, &reading->out);
    summary_free(&summary);
    draft_free(&draft);
    return emit(&reading->out, stdout) && !reading->damaged_lines ? EXIT_FINE : EXIT_FAILED;
}

/* Its faults go to `out`. False if a key cannot be used, and it has said why. */
static bool start_verifier(LogReading *reading, Buffer *out)
{
    reading->verifier = verifier_new(&reading->flags->verify, out);
    if (!reading->verifier)
        (void)fprintf(stderr, "lockgate audit: %s\n", buffer_string(out));
    return reading->verifier != NULL;
}

/* False if the chain has faults. */
static bool compose_report(LogReading *reading, const Buffer *chain_faults)
{
    const AuditFlags *flags = reading->flags;
    Summary summary = {0};
    RuleChanges rule_changes = {0};
    reading->rule_changes = &rule_changes;
    summarize(reading, &summary);
    reading->rule_changes = NULL;
    ReportContents contents = {.summary = &summary, .rule_changes = &rule_changes, .top = flags->top};
    contents.chain = verifier_finish(reading->verifier);
    contents.chain_faults = buffer_text(chain_faults);
    if (flags->format == SHOW_JSON)
        report_write_json(&contents, &reading->out);
    else
        report_write(&contents, flags->html_path ? &html_page : &text_page, &reading->out);
    rule_changes_free(&rule_changes);
    summary_free(&summary);
    return !contents.chain.faults;
}

static int run_report(LogReading *reading)
{
    const AuditFlags *flags = reading->flags;
    const char *page_path = flags->html_path && strcmp(flags->html_path, "-") != 0 ? flags->html_path : NULL;
    if (page_path && holds_log(page_path)) {
        (void)fprintf(stderr, "lockgate audit report: --html would overwrite %s, which looks like a log\n", page_path);
        return EXIT_USAGE;
    }
    Buffer chain_faults = {0};
    int status = EXIT_USAGE;
    if (start_verifier(reading, &chain_faults)) {
        /* `grep ... | lockgate audit report -` breaks the chain on purpose, so only one who asks for proof fails. */
        bool wants_proof = flags->verify.key_count || flags->verify.head;
        bool is_sound = (compose_report(reading, &chain_faults) || !wants_proof) && !reading->damaged_lines;
        bool is_written = page_path ? save_page(page_path, &reading->out) : emit(&reading->out, stdout);
        status = is_written && is_sound ? EXIT_FINE : EXIT_FAILED;
    }
    buffer_free(&chain_faults);
    return status;
}

static int run_verify(LogReading *reading)
{
    if (!start_verifier(reading, &reading->out))
        return EXIT_USAGE;
    while (next_line(reading)) {
    }
    VerifyResult result = verifier_finish(reading->verifier);
    verify_append_verdict(&result, &reading->out);
    return emit(&reading->out, stdout) && !result.faults ? EXIT_FINE : EXIT_FAILED;
}

static int run_on_files(const AuditFlags *flags)
{
    static int (*const runners[AUDIT_COMMANDS])(LogReading *) = {[AUDIT_SHOW] = run_show,
                                                                 [AUDIT_REPORT] = run_report,
                                                                 [AUDIT_SUGGEST] = run_suggest,
                                                                 [AUDIT_VERIFY] = run_verify};
    LogReading reading = {.flags = flags, .parser = record_parser_new(), .shows_progress = isatty(STDERR_FILENO)};
    reading.lines = lines_open(flags->files, flags->file_count, &reading.out);
    int status = EXIT_FAILED;
    if (!reading.lines)
        (void)fprintf(stderr, "lockgate audit: %s\n", buffer_string(&reading.out));
    else
        status = runners[flags->command](&reading);
    lines_close(reading.lines);
    record_parser_free(reading.parser);
    buffer_free(&reading.out);
    return status;
}

int command_audit(int argc, char **argv)
{
    AuditFlags flags;
    int status;
    if (audit_flags_parse(argc, argv, &flags, &status))
        status = run_on_files(&flags);
    filter_free(&flags.filter);
    return status;
}
