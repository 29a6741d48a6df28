"""Tells the Jinja that a user means for cloud-init from text that only looks like it.

Tags are parsed, never compiled: compiling folds constants, which is evaluation.
"""
