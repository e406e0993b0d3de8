"""The job ledger in Postgres, which is the only truth about what work there is."""
