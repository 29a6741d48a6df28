"""What `render` does: the service's own actions, run on a store in memory."""
