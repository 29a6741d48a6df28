"""Cluster API manifests in, cloud-init or Ignition data out. The Python modules are not a public API."""
