"""The database backend for SQLite: Django's own, which also knows whether a writer is waiting."""
