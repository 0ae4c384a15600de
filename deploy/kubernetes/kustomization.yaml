# Needs a Secret named tickbook, with DATABASE_URL, SECRET_KEY and TICKBOOK_ENCRYPTION_KEYS.
# See docs/how-to/deploy-on-kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tickbook

images:
  - name: tickbook
    newName: registry.example.com/tickbook
    newTag: 0.2.0

configMapGenerator:
  - name: tickbook
    literals:
      - TICKBOOK_URL=https://tickbook.example.com
      - TICKBOOK_PROXIES=1
      - TICKBOOK_LOG_FORMAT=json
      - TICKBOOK_ALIVE_FILE=/tmp/alive

resources:
  - migrate.yaml
  - web.yaml
  - scheduler.yaml
  - worker.yaml

patches:
  - path: every-pod.yaml
    target: {kind: Deployment|Job}
  - path: every-deployment.yaml
    target: {kind: Deployment}
  - path: every-loop.yaml
    target: {kind: Deployment, name: tickbook-(scheduler|worker)}
