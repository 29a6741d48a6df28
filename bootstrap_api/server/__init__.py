"""The processes behind `serve`, and what they need on disk."""
