"""From a ClusterClass and a Cluster to the objects that they describe. No database."""
