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
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: tickbook, app.kubernetes.io/component: worker}
      containers:
        - name: tickbook
          args: [sh, -c, 'rm -f "$TICKBOOK_ALIVE_FILE" && exec tickbook run_worker --queues="*"']
          resources:  # Commands and tasks count too.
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
