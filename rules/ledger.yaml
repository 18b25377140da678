# A payments ledger: balances change only under a row lock, in short transactions, and the journal is never edited.
# Change the names to yours, then run this for the constraints and grants that back the rules up:
#   lockgate check rules/ledger.yaml --database URL
mode: enforce
strategy: pessimistic       # every keyed read of a balance in a transaction locks its row
outside_transaction: reject # a balance is never overwritten from a read outside the transaction

timeouts:
  lock: 1s
  lock_max: 2s              # the most that a client or a role may ask for
  transaction: 2s           # a transaction that holds an account is ended after this long
  idle_in_transaction: 1s   # so call no payment provider while you hold one

tables:
  accounts:
    guard: [balance]
  journal_entries:
    append_only: true       # post a correcting entry instead

# Accounts come first, by ascending key, so that transfers in opposite directions cannot deadlock.
lock_order:
  tables: [accounts, transfers]
  on_violation: repair      # use reject in tests, where it fails an unsorted path even without contention
  # wait: 50ms              # with several lockgate instances, which cannot see each other's locks

clients:
  # Exempt by role, which a client must prove; it can choose any application name.
  - match: {user: restorer}
    mode: observe
  # A migration keeps its short attempts at locks, and is not cut off.
  - match: {user: migrator}
    timeouts: {transaction: off, idle_in_transaction: 60s}
  # The day's settlement keeps every rule, but gets more time.
  - match: {user: settlement}
    timeouts: {transaction: 5min, idle_in_transaction: 10s}
