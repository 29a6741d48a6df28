"""The database backend for PostgreSQL: Django's own, with a pool that knows down from busy."""
