"""Bootstrap data from a spec: no database, clock or randomness."""
