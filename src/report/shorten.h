/* Statements without the long lists that ORMs write. With `stock` as the column that matters,
 *
 *     SELECT p.id, p.name, p.sku, p.stock, p.price, p.weight, p.colour, p.size, p.note FROM products p
 *
 * becomes
 *
 *     SELECT p.id, p.stock, ... 6 more, p.note FROM products p
 *
 * Only plain items between two commas go: `p.name`, `name AS p_name`, `name = $2`, `$2::text`. */
#ifndef LOCKGATE_REPORT_SHORTEN_H
#define LOCKGATE_REPORT_SHORTEN_H

#include "base/buffer.h"

/* Appends the statement. Items that name one of the `kept` columns stay. */
void shorten_lists(Buffer *out, const char *statement, const char *const *kept, size_t kept_count);

#endif
