apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

# The Secret `bnserve` is not here, so that no password has a default. See docs/deployment.md.
namespace: bnserve
resources:
  - namespace.yaml
  - api.yaml
  - worker.yaml
  - mlflow.yaml
  - redis.yaml
  - postgres.yaml
  - network.yaml

images:
  - name: bnserve
    newTag: 0.1.0

labels:
  - pairs:
      app.kubernetes.io/name: bnserve
    includeTemplates: true

configMapGenerator:
  - name: settings
    literals:
      - BNSERVE_MLFLOW_URL=http://mlflow:5000
      - BNSERVE_MLFLOW_PUBLIC_URL=http://localhost:5000
      # 2 GiB, which a worker's memory and each /tmp have room for.
      - BNSERVE_MAX_UPLOAD_BYTES=2147483648
  - name: mlflow
    literals:
      - MLFLOW_BACKEND_STORE_URI=postgresql+psycopg://mlflow@postgres:5432/mlflow
      - MLFLOW_ARTIFACTS_DESTINATION=/artifacts
      - MLFLOW_SERVER_ALLOWED_HOSTS=mlflow:5000,localhost:*,127.0.0.1:*
      - MLFLOW_DISABLE_TELEMETRY=true

patches:
  - path: restricted.yaml
    target:
      kind: Deployment|StatefulSet
