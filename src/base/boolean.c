#include "base/boolean.h"

#include "base/buffer.h"

bool boolean_parse(Text text, bool *value)
{
    static const struct {
        const char *word;
        size_t shortest;
        bool value;
    } spellings[] = {
        {"true", 1, true},   {"yes", 1, true}, {"on", 2, true},   {"1", 1, true},
        {"false", 1, false}, {"no", 1, false}, {"off", 2, false}, {"0", 1, false},
    };
    FOR_EACH (spelling, spellings, COUNT_OF(spellings)) {
        bool has_fitting_length = text.length >= spelling->shortest && text.length <= strlen(spelling->word);
        if (has_fitting_length && strncasecmp(text.data, spelling->word, text.length) == 0) {
            *value = spelling->value;
            return true;
        }
    }
    return false;
}
