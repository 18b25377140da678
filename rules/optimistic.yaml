# Optimistic versions, for rows that people edit for a long time and rarely at once. No read is locked. Writes look like
#   UPDATE documents SET body = $1, version = version + 1 WHERE id = $2 AND version = $3
# and one that changes a guarded column but not the version is refused (LG005). Change the names to yours, then run
#   lockgate check rules/optimistic.yaml --database URL
mode: enforce
strategy: optimistic

timeouts:
  lock: 2s                  # a write waits this long for a row, then gets 55P03

tables:
  documents:
    guard: [title, body]
    version: version        # as Hibernate and Doctrine applications usually call it
  products:
    guard: [stock, price]
    version: lock_version   # as Rails calls it

clients:
  # A restore does not raise versions.
  - match: {user: restorer}
    mode: observe
