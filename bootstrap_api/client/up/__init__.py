"""`up`: applies manifests, and brings their Hosts there over SSH."""
