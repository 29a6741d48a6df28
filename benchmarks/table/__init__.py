"""Times each feature through each interface that reaches it. `python -m benchmarks.table --help` says how."""
