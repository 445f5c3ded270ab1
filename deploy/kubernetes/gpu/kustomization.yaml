# The same job, with one GPU and one thread for each worker.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../cpu
images:
  - name: dsparse
    newName: dsparse-gpu
patches:
  - target:
      kind: DaskJob
    patch: |-
      - op: add
        path: /spec/cluster/spec/worker/spec/containers/0/resources/limits/nvidia.com~1gpu
        value: "1"
      - op: replace
        path: /spec/cluster/spec/worker/spec/containers/0/args/1
        value: "1"
      # The script builds CUDA arrays and receives CuPy results, so it needs a GPU too.
      - op: add
        path: /spec/job/spec/containers/0/resources/limits
        value: {nvidia.com/gpu: "1"}
      - op: add
        path: /spec/job/spec/containers/0/args/-
        value: cuda
