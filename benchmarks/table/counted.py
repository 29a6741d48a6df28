"""`counted.py TREE FILE COMMAND…` runs that tree's program, and adds a byte to the file for each query."""

import os
import sys

from django.db.backends.signals import connection_created

sys.path[0], tally = sys.argv.pop(1), os.open(sys.argv.pop(1), os.O_WRONLY | os.O_APPEND)


def count(execute, *statement):
    os.write(tally, b".")
    return execute(*statement)


def watch(connection, **_):
    if count not in connection.execute_wrappers:  # a pool's connection is "created" at each use
        connection.execute_wrappers.insert(0, count)


if __name__ == "__main__":
    from bootstrap_api.__main__ import main

    connection_created.connect(watch)
    main()
