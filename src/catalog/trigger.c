#include "catalog/trigger.h"

#include "sql/neutral.h"

/* Words that a parenthesis may follow without a call of the user's. */
static const char HARMLESS[] = "abs and cast clock_timestamp coalesce concat current_setting date_trunc else elsif "
                               "exists extract floor from greatest if in least lower not now nullif or round row "
                               "statement_timestamp then timezone to_tsvector transaction_timestamp trim upper when ";

/* TG_OP = 'UPDATE' is no write, and one inside a string needs an EXECUTE. */
static bool may_write(Text source)
{
    Text previous = {0};
    for (size_t at = 0; at < source.length;) {
        Text word = neutral_next_word(source, &at);
        if (neutral_word_is_among(word, "call delete execute insert merge perform truncate update ") &&
            !text_is(previous, "'"))
            return true;
        char first = lexer_byte_at(previous, 0);
        if (text_is(word, "(") && (lexer_is_word_byte(first) || first == '"') &&
            !neutral_word_is_among(previous, HARMLESS))
            return true;
        previous = word;
    }
    return false;
}

void relation_read_triggers(Relation *relation, const json_t *sources)
{
    for (size_t i = 0; i < json_array_size(sources); i++) {
        unsigned events = (unsigned)answer_integer(json_array_get(json_array_get(sources, i), 0));
        const char *source = json_string_value(json_array_get(json_array_get(sources, i), 1));
        if (!source || (events & EVENT_INSTEAD) || may_write(text_of(source))) {
            relation->events |= events;
        } else if ((events & EVENT_BEFORE) && (events & EVENT_UPDATE)) {
            FOR_EACH (column, relation->own.columns, relation->own.column_count)
                column->is_set_by_trigger |= strcasestr(source, column->label) != NULL;
        }
    }
}
