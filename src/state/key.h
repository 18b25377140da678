/* How rows are told apart and put in order. One value has many spellings (8, '8', 8.0, a binary int2), so each is
 * first brought to one text for its column's type. */
#ifndef LOCKGATE_STATE_KEY_H
#define LOCKGATE_STATE_KEY_H

#include "catalog/table.h"
#include "wire/value.h"

/* The one spelling of `value`, or VALUE_UNKNOWN if the column could not hold it. A type that lockgate cannot compare
 * keeps its bytes. The result borrows from `value` or the arena. */
Value key_canonical(Value value, const Column *column, Arena *arena);
/* The same for any plain number, whatever the column. */
Value key_canonical_number(Value value, Arena *arena);
/* Whether equal values always come out of key_canonical() as equal bytes. */
bool key_is_exact(const Column *column);
bool key_is_number(const Column *column);
/* Whether a constant under this Operand.cast still is the value that it spells, to this column. */
bool key_cast_keeps_value(const char *cast, const Column *column);

/* A table is known by name, so that it stays the same table when it is dropped and made again. */
uint64_t key_table_id(TableLabel label);
/* For a table whose schema is not known. */
uint64_t key_name_only_id(const char *name);
uint64_t key_column_id(const Column *column);
/* A row's id is the table's id plus one of these for each column of the key, in any order. */
uint64_t key_part_id(uint64_t table, uint64_t column, Value canonical);

/* A primary key in a form that can be kept and compared without the table. */
typedef struct {
    uint8_t length; /* 0: not known, or too long */
    char bytes[111];
} SortKey;

typedef enum { ORDER_UNKNOWN, ORDER_BEFORE, ORDER_SAME, ORDER_AFTER } KeyOrder;

void sort_key_make(SortKey *key, const Column *const *columns, const Value *canonical, size_t count);
/* Where `left` comes in ORDER BY. Text has a known order only under a bytewise collation. */
KeyOrder sort_key_compare(const SortKey *left, const SortKey *right);

#endif
