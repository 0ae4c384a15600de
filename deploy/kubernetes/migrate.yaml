apiVersion: batch/v1
kind: Job
metadata:
  name: tickbook-migrate
spec:
  backoffLimit: 10  # A migration gives up on a lock after 5 s.
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      labels: {app.kubernetes.io/name: tickbook, app.kubernetes.io/component: migrate}
    spec:
      restartPolicy: Never
      containers:
        - name: tickbook
          args: [tickbook, migrate, --no-input]
          resources:
            requests: {cpu: 100m, memory: 128Mi}
