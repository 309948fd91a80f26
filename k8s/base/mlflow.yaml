apiVersion: apps/v1
kind: Deployment
metadata:
  name: mlflow
spec:
  replicas: 1
  # The volume takes one node at a time, and an old server must not meet a migrated database.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/component: mlflow}
  template:
    metadata:
      labels: {app.kubernetes.io/component: mlflow}
    spec:
      securityContext: {runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001}
      initContainers:
        - name: migrate
          image: bnserve
          args: [mlflow, db, upgrade, $(MLFLOW_BACKEND_STORE_URI)]
          envFrom:
            - configMapRef: {name: mlflow}
          env:
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: bnserve, key: POSTGRES_PASSWORD}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      containers:
        - name: mlflow
          image: bnserve
          args: [bnserve, mlflow, --host, 0.0.0.0]
          envFrom:
            - configMapRef: {name: mlflow}
          env:
            - name: BNSERVE_API_KEY
              valueFrom:
                secretKeyRef: {name: bnserve, key: BNSERVE_API_KEY}
            - name: BNSERVE_API_KEYS
              valueFrom:
                secretKeyRef: {name: bnserve, key: BNSERVE_API_KEYS, optional: true}
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: bnserve, key: POSTGRES_PASSWORD}
          ports:
            - {name: http, containerPort: 5000}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: 250m, memory: 768Mi, ephemeral-storage: 1Gi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: artifacts, mountPath: /artifacts}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 20Gi}
        - name: artifacts
          persistentVolumeClaim: {claimName: artifacts}
---
apiVersion: v1
kind: Service
metadata:
  name: mlflow
spec:
  selector: {app.kubernetes.io/component: mlflow}
  ports:
    - {name: http, port: 5000, targetPort: http}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: artifacts
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 50Gi}
