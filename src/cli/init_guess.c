#include "cli/init_guess.h"

#include "config/rules_names.h"

#include <ctype.h>

/* A name as lower-case words, each between spaces: "qtyOnHand" and "qty_on_hand" are both " qty on hand ". */
typedef struct {
    char text[RULES_LONGEST_NAME * 2 + 3];
} Words;

static Words words_of(const char *name)
{
    Words words = {" "};
    size_t length = 1;
    for (size_t i = 0; name[i] && i < RULES_LONGEST_NAME; i++) {
        unsigned char character = (unsigned char)name[i];
        if (i > 0 && isupper(character) && islower((unsigned char)name[i - 1]))
            words.text[length++] = ' ';
        words.text[length++] = (char)(isalpha(character) || !isascii(character) ? tolower(character) : ' ');
    }
    while (length > 1 && words.text[length - 1] == ' ')
        length--;
    words.text[length] = ' ';
    return words;
}

typedef enum { ANYWHERE, AT_THE_END, AS_A_WHOLE } WordPlace;

/* `phrases` are separated by commas. */
static bool says(const char *name, WordPlace place, const char *phrases)
{
    Words words = words_of(name);
    while (*phrases) {
        size_t length = strcspn(phrases, ",");
        for (const char *at = words.text + 1; *at; at++) {
            bool is_here = at[-1] == ' ' && strncmp(at, phrases, length) == 0 && at[length] == ' ';
            if (is_here && (place == ANYWHERE || !at[length + 1]) && (place != AS_A_WHOLE || at == words.text + 1))
                return true;
        }
        phrases += length + (phrases[length] == ',');
    }
    return false;
}

const char *guess_counter(const SchemaTable *table, const SchemaColumn *column)
{
    const char *name = column->name;
    if (!column->is_number || column->is_key || column->is_generated ||
        says(name, ANYWHERE,
             "id,min,minimum,max,maximum,limit,threshold,price,rate,score,type,status,code,at,"
             "initial,opening,before,after,card"))
        return NULL;
    bool is_amount = says(name, ANYWHERE, "quantity,qty,count,amount,units");
    if (says(name, ANYWHERE, "balance,funds,credit,credits,points,coins,budget") ||
        (is_amount && says(table->name, AT_THE_END, "balance,balances,wallet,wallets")))
        return "a balance";
    if (says(name, ANYWHERE, "stock,inventory,on hand,available,reserved,seats") ||
        (is_amount && says(table->name, ANYWHERE, "stock,stocks,inventory,inventories,product,products")))
        return "a stock";
    return says(name, ANYWHERE, "quota,remaining,allowance,used,usage,uses") ? "a quota" : NULL;
}

const SchemaColumn *guess_version(const SchemaTable *table)
{
    FOR_EACH (column, table->columns, table->column_count)
        if (column->is_integer && !column->is_key && !column->is_generated &&
            says(column->name, AS_A_WHOLE, "version,lock version,row version,version number,revision,optlock"))
            return column;
    return NULL;
}

bool guess_is_ledger(const SchemaTable *table)
{
    for (size_t i = 0; i < table->column_count; i++)
        if (says(table->columns[i].name, AS_A_WHOLE, "status,state,deleted at,processed at"))
            return false;
    /* Django deletes from its admin log along with a user, and writes a model's name as one word. */
    if (says(table->name, AS_A_WHOLE, "django admin log"))
        return false;
    if (says(table->name, AT_THE_END, "ledgerentry,ledgerline,journalentry,journalline,auditlog,auditentry"))
        return true;
    if (says(table->name, ANYWHERE, "ledger,journal,audit") &&
        says(table->name, AT_THE_END, "entry,entries,line,lines,transaction,transactions,trail"))
        return true;
    return says(table->name, AT_THE_END, "ledger,journal,audit,history,log,logs,postings,movements");
}
