# A cluster whose machines reach the service, while the service cannot reach the cluster.
# Put a token of your own in the place of @TOKEN@.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: edge
  annotations:
    # The first control plane's report tells the service that the cluster is up.
    bootstrap-api/delivery: stub
spec:
  controlPlaneEndpoint: {host: 127.0.0.1, port: 6443}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: edge
spec:
  template:
    spec:
      initConfiguration:
        # `kubeadm init` creates the token. Every machine must join within its life.
        bootstrapTokens:
          - token: "@TOKEN@"
            ttlSeconds: 86400
      joinConfiguration:
        discovery:
          bootstrapToken:
            token: "@TOKEN@"
