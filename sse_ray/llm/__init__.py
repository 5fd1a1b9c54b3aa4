"""Model calls, and the ledger that makes each only once."""
