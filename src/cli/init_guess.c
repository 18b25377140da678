#include "cli/init_guess.h"

#include "guess/naming.h"

const char *guess_counter(const SchemaTable *table, const SchemaColumn *column)
{
    bool can_count = column->is_number && !column->is_key && !column->is_generated;
    return can_count ? name_guess_amount(table->name, column->name) : NULL;
}

const SchemaColumn *guess_version(const SchemaTable *table)
{
    FOR_EACH (column, table->columns, table->column_count)
        if (column->is_integer && !column->is_key && !column->is_generated &&
            name_says(column->name, AS_A_WHOLE, "version,lock version,row version,version number,revision,optlock"))
            return column;
    return NULL;
}

bool guess_is_ledger(const SchemaTable *table)
{
    for (size_t i = 0; i < table->column_count; i++)
        if (name_says(table->columns[i].name, AS_A_WHOLE, "status,state,deleted at,processed at"))
            return false;
    /* Django writes a model's name as one word. */
    if (name_says(table->name, AT_THE_END, "ledgerentry,ledgerline,journalentry,journalline,auditlog,auditentry"))
        return true;
    if (name_says(table->name, ANYWHERE, "ledger,journal,audit") &&
        name_says(table->name, AT_THE_END, "entry,entries,line,lines,transaction,transactions,trail,log,logs,history"))
        return true;
    return name_says(table->name, AT_THE_END, "ledger,journal,audit,postings,movements");
}

bool guess_is_history(const SchemaTable *table)
{
    return name_says(table->name, AT_THE_END, "history,log,logs") &&
           !name_says(table->name, AS_A_WHOLE, "django admin log");
}
