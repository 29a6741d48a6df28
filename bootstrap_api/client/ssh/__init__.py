"""Reaches hosts with the system's `ssh`, so that the user's configuration, keys and known hosts apply."""
