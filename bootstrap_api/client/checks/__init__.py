"""Looks at all hosts before `up` changes any, and says what to do about each thing that would fail later."""
