"""Ignition data, in spec 2.3 or 3.3.

The host and the user's fragment each become a *part*: a config with the field names of spec 3.3, in
which an entry may come twice and inline content is still `bytes`. A part also keeps what only spec 2
has: `networkd`, and the names by which files choose a filesystem. Each spec is written from the parts.
"""
