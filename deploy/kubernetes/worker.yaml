apiVersion: apps/v1
kind: Deployment
metadata:
  name: tickbook-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: tickbook, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tickbook, app.kubernetes.io/component: worker}
    spec:
      # A year: an old pod stays until its last run has finished.
      terminationGracePeriodSeconds: 31536000
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: tickbook, app.kubernetes.io/component: worker}
      containers:
        - name: tickbook
          command: [tini, -g, --]
          # "*" is every queue that is not dedicated. Name any dedicated ones after it: "--queues=*,reports"
          args: [tickbook-worker, "--queues=*"]
          lifecycle:
            # Drain. The hook never returns, so no SIGTERM follows: it ends with the container.
            preStop:
              exec:
                command: [sh, -c, "while kill -USR1 1; do sleep 60; done"]
          env:
            # At the container's limit the kernel kills the worker and all its runs. Keep this well below it.
            - {name: TICKBOOK_COMMAND_MAX_MEMORY_MB, value: "1024"}
          # Commands and tasks count too: on a large node, up to 28 task processes of 60 MB or more.
          # Commands fill up to three quarters of the limit. If yours do, raise the request, or risk eviction.
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tickbook-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: tickbook, app.kubernetes.io/component: worker}
