# The operator starts the cluster, runs the job, and removes the cluster when the job ends.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: dsparse
spec:
  job:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: &user
        runAsNonRoot: true
        fsGroup: 1000
      volumes: &volumes
        - name: credentials
          secret:
            secretName: dsparse-credentials
            defaultMode: 288 # 0440
      containers:
        - name: job
          image: dsparse
          command: [dsparse, run, --scheduler, $(DASK_SCHEDULER_ADDRESS), --wait-workers, "4", --wait-timeout, "600"]
          args: [/opt/dsparse/example_job.py]
          # The operator's own value is a tcp:// address.
          env: &address
            - name: DASK_SCHEDULER_ADDRESS
              value: tls://dsparse-scheduler:8786
          volumeMounts: &mounts
            - name: credentials
              mountPath: /etc/dask
              readOnly: true
          resources:
            requests: {cpu: "1", memory: 2Gi}
  cluster:
    spec:
      scheduler:
        spec:
          automountServiceAccountToken: false
          securityContext: *user
          volumes: *volumes
          containers:
            - name: scheduler
              image: dsparse
              # The dashboard is on the pod's loopback, which kubectl port-forward reaches.
              command: [dask, scheduler, --protocol, tls, --port, "8786", --dashboard-address, "127.0.0.1:8787"]
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
              volumeMounts: *mounts
              resources:
                requests: {cpu: "1", memory: 4Gi}
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: dsparse
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
      worker:
        replicas: 4
        spec:
          automountServiceAccountToken: false
          securityContext: *user
          volumes: *volumes
          containers:
            - name: worker
              image: dsparse
              command: [dask, worker, $(DASK_SCHEDULER_ADDRESS), --no-dashboard, --dashboard-address, "127.0.0.1:0"]
              args: [--nthreads, "4", --memory-limit, 16GiB]
              env: *address
              volumeMounts: *mounts
              resources:
                requests: {cpu: "4", memory: 16Gi}
                limits: {memory: 16Gi}
