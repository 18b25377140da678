#include "guess/naming.h"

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

bool name_says(const char *name, WordPlace place, const char *phrases)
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

bool name_is_clock(const char *column)
{
    return name_says(column, AT_THE_END,
                     "at,on,unix,epoch,ts,time,date,created,updated,modified,seen,expires,expiry,deadline,until") ||
           name_says(column, ANYWHERE, "timestamp,datetime,heartbeat,mtime,last used,last login,last active");
}

bool name_is_status(const char *column)
{
    return name_says(column, AT_THE_END, "status,state");
}

bool name_is_list(const char *column)
{
    return name_says(column, AT_THE_END, "items,entries,members,tags,ids,list") &&
           !name_says(column, ANYWHERE, "num,count,total,max,min");
}

const char *name_guess_amount(const char *table, const char *column)
{
    if (name_is_clock(column) || name_says(column, ANYWHERE,
                                           "id,min,minimum,max,maximum,limit,threshold,price,rate,score,type,status,"
                                           "code,at,initial,opening,before,after,card,is,has"))
        return NULL;
    bool is_amount = name_says(column, ANYWHERE, "quantity,qty,count,amount,units");
    if (name_says(column, ANYWHERE, "balance,funds,credit,credits,points,coins,budget") ||
        (is_amount && name_says(table, AT_THE_END, "balance,balances,wallet,wallets")))
        return "a balance";
    if (name_says(column, ANYWHERE, "stock,inventory,on hand,available,reserved,seats") ||
        (is_amount && name_says(table, ANYWHERE, "stock,stocks,inventory,inventories,product,products")))
        return "a stock";
    return name_says(column, ANYWHERE, "quota,remaining,allowance,used,usage,uses") ? "a quota" : NULL;
}

bool name_is_counter(const char *table, const char *column)
{
    return name_guess_amount(table, column) ||
           (!name_is_clock(column) && name_says(column, ANYWHERE, "quantity,qty,count,counter,amount,units,total,num"));
}
