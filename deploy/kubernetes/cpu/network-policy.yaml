# Only the job's own pods may connect to its pods.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dsparse
spec:
  podSelector:
    matchLabels:
      dask.org/cluster-name: dsparse
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              dask.org/cluster-name: dsparse
