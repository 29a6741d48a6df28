"""Every write. `change.change` is the way in; `transaction` says what is locked."""
