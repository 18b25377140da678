#include "proxy/auth/refusal.h"

#include "base/hash.h"
#include "wire/message.h"

#include <stdio.h>

const Refusal refusal_out_of_memory = {RULE_LIMIT, "53200", "lockgate is out of memory; connect again"};
const Refusal refusal_out_of_descriptors = {
    RULE_LIMIT, "53300", "too many connections: lockgate has no file descriptors left; raise its open-files limit"};
const Refusal refusal_too_many_connections = {RULE_LIMIT, "53300",
                                              "too many connections; close some, or raise --max-connections"};

RefusalMessage refusal_message(const Refusal *refusal)
{
    RefusalMessage message;
    snprintf(message.text, sizeof message.text, "lockgate: %s: %s", rule_name(refusal->rule), refusal->reason);
    return message;
}

void refusal_put_error(const Refusal *refusal, Buffer *out)
{
    RefusalMessage message = refusal_message(refusal);
    wire_put_error(out, &(WireError){.is_fatal = true, .sqlstate = refusal->sqlstate, .message = message.text});
}

void refusal_record(const Refusal *refusal, FindingSink *sink, const Address *peer, Finding finding)
{
    AddressText client = address_text(peer);
    finding.rule = refusal->rule;
    finding.sqlstate = refusal->sqlstate;
    finding.detail = refusal->reason;
    finding.client = client.text;
    uint64_t key = finding.user ? 0 : hash_string(hash_string(0, refusal->reason), address_host(peer).text) | 1;
    if (!key || !sink->repeat(sink, key))
        sink->record(sink, key, &finding);
}
