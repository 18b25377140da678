#include "track/way_out.h"

#include "config/rules_names.h"
#include "track/engine_state.h"

#include <inttypes.h>

static void open_sentence(Buffer *hint)
{
    buffer_printf(hint, "%sTo let it through, add to the rules: ", hint->length ? " " : "");
}

static void append_allow(Buffer *hint, const Execution *execution)
{
    open_sentence(hint);
    buffer_printf(hint, "allow: [{fingerprint: %016" PRIx64 ", reason: WHY}]", execution->shape->id);
}

static void append_observed_table(Buffer *hint, const TableLabel *table)
{
    open_sentence(hint);
    buffer_append_string(hint, "tables: {");
    rules_append_name(hint, table->schema, table->name);
    buffer_append_string(hint, ": {mode: observe}}");
}

static void append_observed_client(Buffer *hint, const Engine *engine)
{
    open_sentence(hint);
    buffer_append_string(hint, "clients: [{match: {user: '");
    for (const char *at = engine->client.user; *at; at++) {
        if (*at == '\'')
            buffer_append_char(hint, '\'');
        buffer_append_char(hint, *at);
    }
    buffer_append_string(hint, "'}, mode: observe}]");
}

/* A retry is the answer to these, or else they do not depend on the rules. */
static bool has_no_way_out(const Verdict *verdict)
{
    return rule_kind(verdict->rule)->topic == TOPIC_OPERATION || strcmp(verdict->sqlstate, "40P01") == 0;
}

void way_out_append(Buffer *hint, const Engine *engine, const Execution *execution, const Verdict *verdict)
{
    if (!execution || !execution->shape || has_no_way_out(verdict))
        return;
    const TableLabel *table = verdict->place || !verdict->target ? verdict->place : &verdict->target->name;
    if (verdict->rule == RULE_STALE_WRITE || verdict->rule == RULE_UNLOCKED_WRITE || verdict->may_be_allowed)
        append_allow(hint, execution);
    else if (table)
        append_observed_table(hint, table);
    else
        append_observed_client(hint, engine);
}
