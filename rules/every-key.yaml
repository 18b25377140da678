# Every key of a rules file; docs/rules.md has the details. All are optional. Apart from the tables and clients, which
# are examples, the values are the defaults. Durations take us, ms, s, min, h or d, or are off.

mode: enforce                 # observe: refuse, lock and set nothing, and only audit
watch: numbers                # columns verified with no rule: numbers, all or none
read_window: 10s              # how long a read from before the transaction counts
outside_transaction: reject   # verify: each request keeps its connection, so such a read can back a guarded write
strategy: auto                # reads take turns (auto), are locked (pessimistic), or neither (optimistic, merge)
replay: true                  # send the victim of a deadlock again

timeouts:
  lock: 30s                   # the lock_timeout of sessions that have none
  lock_max: off               # the highest lock_timeout that is honoured
  turn: 1s                    # the longest wait for a turn
  transaction: off            # ends a session whose transaction is open for longer...
  idle_in_transaction: 60s    # ...or idle for longer, while it holds a lock that lockgate looks after
  migration: 10min            # how long ALTER TABLE and its kin try for their lock, in short attempts

tables:
  accounts:                   # in every schema, with its partitions, children and simple views
    guard: [balance]          # an overwrite must rest on a protected read
    strategy: pessimistic     # for this table alone
    nowait: true              # lockgate's own locks fail at once (55P03) if the row is taken
    max_waiters: 8            # the next one that would wait for the same row gets 55P03
    audit_writes: true        # each committed write of balance is recorded, with the row's key
  shop.products:
    guard: [stock]
    version: version          # a write to a guarded column must also change this one
  articles:
    mode: observe             # for this table alone
    ignore: [rank]            # not watched
  ledger_entries:
    append_only: true         # no UPDATE, DELETE or TRUNCATE
    serialize_by: [account_id]  # check-then-write under one value runs as if one at a time; or: table

lock_order:
  tables: [accounts, shop.products]  # lock in this order, and rows by ascending primary key
  on_violation: repair        # or reject, or warn
  wait: off                   # with several instances: the longest wait for a lock that is out of order

allow:                        # these pass as if they carried /* lockgate:allow */
  - {fingerprint: 3f9a0c1d22e4b7a5, reason: the stock-take form}
audit_tags: []                # keys of tags whose values go into the audit log, such as user_id

clients:                      # the first match wins, and overrides only what it states
  - match: {user: restorer}
    mode: observe
  - match:                    # all of these must hold; each takes one value or a list
      user: "report_*"
      database: shop
      application: nightly
      address: [10.0.0.0/8, "::1", local]
    watch: none
    strategy: optimistic
    tables: {orders: {append_only: true}}  # added to those above
    read_window: 1min
    outside_transaction: verify
    replay: false
    timeouts: {lock: 10s, lock_max: 30s, transaction: 10min, idle_in_transaction: off, migration: 1min}
