# Under these, a keyed read of `account` in a transaction gets a prelude.
strategy: pessimistic
tables: {account: {guard: [balance]}}
lock_order: {tables: [account, note]}
