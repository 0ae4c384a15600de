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
          # "*" also takes the queues that are meant for one machine. If you have such, name the others here.
          args: [sh, -c, 'rm -f "$TICKBOOK_ALIVE_FILE" && exec tickbook run_worker --queues="*"']
          # Commands and tasks count too: on a large node, up to 16 task processes of 60 MB or more.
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
