#include "base/json.h"

#include "base/printable.h"

json_t *json_of_text(Text text)
{
    Buffer valid = {0};
    printable_append(&valid, text, PRINT_UTF8);
    const char *string = buffer_string(&valid);
    json_t *value = valid.failed ? NULL : json_stringn_nocheck(string, valid.length);
    buffer_free(&valid);
    return value;
}

static int collect(const char *bytes, size_t size, void *buffer)
{
    buffer_append(buffer, bytes, size);
    return 0;
}

void json_append_compact(Buffer *out, const json_t *value, size_t flags)
{
    Buffer raw = {0};
    int status = json_dump_callback(value, collect, &raw, flags | JSON_COMPACT);
    printable_append(out, buffer_text(&raw), PRINT_JSON);
    out->failed |= status != 0 || raw.failed;
    buffer_free(&raw);
}
