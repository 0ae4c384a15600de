# A patch: a new pod waits for the migration job, and an old one stays until a new one is ready.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  minReadySeconds: 5
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    spec:
      initContainers:
        - name: wait-for-migrations
          image: tickbook
          args: [sh, -c, "until tickbook migrate --check; do sleep 2; done"]
          envFrom:
            - configMapRef: {name: tickbook}
            - secretRef: {name: tickbook}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
