"""`import`: reads a running kubeadm cluster, and describes it as manifests."""
