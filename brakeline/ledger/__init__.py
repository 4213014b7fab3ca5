"""The ledger: the SQL database of jobs, receipts and results, and the only source of truth."""
