"""What a pipeline is, and the rules of a job's life. Nothing here touches the ledger or the broker."""
