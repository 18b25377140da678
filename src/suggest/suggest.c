#include "suggest/suggest.h"

#include "audit/clock.h"
#include "report/number.h"
#include "suggest/exceptions.h"
#include "suggest/ordering.h"
#include "suggest/protections.h"
#include "suggest/serializing.h"

static void put_section(Buffer *out, const char *heading, const Buffer *lines)
{
    if (lines->length)
        buffer_append_string(out, heading);
    buffer_append_text(out, buffer_text(lines));
    out->failed |= lines->failed;
}

static void put_opening(const Proposal *proposal, Buffer *out)
{
    const Summary *summary = proposal->summary;
    put_section(out, "# Would still be refused. Change these first:\n", &proposal->refused);
    if (!proposal->refused.length)
        buffer_append_string(out, "# Nothing in the log would be refused, unless it loses a race.\n");
    put_section(out, "# May be refused now and then:\n", &proposal->risks);
    if (proposal->has_new_guards)
        buffer_append_string(out, "# The log may lack writes that the new guards refuse. To see those, run these rules "
                                  "for a while\n# in observe mode (`suggest --observe`), and suggest again.\n");
    if (summary->left_out || summary->damaged_lines || summary->events[EVENT_DROPPED])
        buffer_append_string(out, "# Some records were dropped, damaged or too many to keep.\n");
    buffer_printf(out, "#\n# Suggested by `lockgate audit suggest` from %s records",
                  number_text(summary->records).text);
    if (summary->records)
        buffer_printf(out, ", %s to %s UTC", clock_format_short(summary->first_ms).text,
                      clock_format_short(summary->last_ms).text);
    buffer_append_string(out, ".\n\n");
}

void suggest_write(const Summary *summary, RulesDraft *draft, Mode mode, Buffer *out)
{
    Proposal proposal = proposal_new(summary, draft);
    draft_set(draft, draft->root, "mode", mode == MODE_OBSERVE ? "observe" : "enforce");
    propose_protections(&proposal);
    propose_serializing(&proposal);
    propose_order(&proposal);
    propose_exceptions(&proposal);
    put_opening(&proposal, out);
    draft_write(draft, out);
    put_section(
        out, "\n# Reads before an INSERT that may be no checks. They take turns as it is; add the rule if they are:\n",
        &proposal.doubts);
    put_section(out, "\n# Constraints bind every connection, also those that pass lockgate by:\n",
                &proposal.constraints);
    if (proposal.has_raced_amounts)
        buffer_append_string(
            out, "\n# Where each write only adds or takes an amount, `strategy: merge` on the table spares "
                 "the waits.\n# It is wrong for interest, a stock count, or a balance that is copied into a "
                 "journal row.\n");
    put_section(out, "\n", &proposal.misfits);
    proposal_free(&proposal);
}
