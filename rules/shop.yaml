# A shop: never sell stock twice, and never overspend a quota. Change the names to yours, then run
#   lockgate check rules/shop.yaml --database URL
mode: enforce

# Reads of guarded columns start out locked. lockgate lets go of those that rarely lead to a write, such as a
# product page.
strategy: auto

timeouts:
  lock: 2s                  # a buyer waits this long for a row, then gets 55P03
  idle_in_transaction: 10s  # a stalled checkout cannot hold a product for longer

tables:
  products:
    guard: [stock]
  quotas:
    guard: [used]
    strategy: pessimistic   # nearly every read of a quota is followed by a write
  stock_movements:
    append_only: true       # undo a movement with an opposite one

# A checkout takes the customer's quota, then its products by ascending key, then the order.
lock_order:
  tables: [quotas, products, orders]
  on_violation: repair

clients:
  # A restore rewrites rows wholesale. It is still audited. Migrations need no entry.
  - match: {user: restorer}
    mode: observe
