"""What Kubernetes clients expect of an API server, beyond reading and writing objects."""
