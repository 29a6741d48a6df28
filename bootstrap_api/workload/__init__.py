"""The only client of workload clusters. Nothing here may be called inside a transaction."""
