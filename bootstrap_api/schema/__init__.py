"""Reading, checking, converting and redacting objects. Plain JSON in and out; no database."""
