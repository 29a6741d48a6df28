"""What machines call. The credential in the path picks the machine, and is never logged."""
