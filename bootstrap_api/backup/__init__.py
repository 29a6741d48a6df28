"""A whole store as one encrypted file, which either database can be filled from."""
