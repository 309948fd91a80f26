apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/component: worker}
    spec:
      securityContext: {runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001}
      # Time to finish a job. One that needs longer is begun again by another worker.
      terminationGracePeriodSeconds: 900
      containers:
        - name: worker
          image: bnserve
          args: [bnserve, worker]
          envFrom:
            - configMapRef: {name: settings}
          env:
            - name: BNSERVE_MLFLOW_TOKEN
              valueFrom:
                secretKeyRef: {name: bnserve, key: BNSERVE_API_KEY}
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: bnserve, key: REDIS_PASSWORD}
            - name: BNSERVE_REDIS_URL
              value: redis://:$(REDIS_PASSWORD)@redis:6379/0
            - name: BNSERVE_HEARTBEAT_FILE
              value: /tmp/heartbeat
            # A container sees all the node's cores, whatever its limit.
            - name: BNSERVE_JOB_THREADS
              valueFrom:
                resourceFieldRef: {resource: limits.cpu}
            - name: OMP_NUM_THREADS
              value: $(BNSERVE_JOB_THREADS)
          startupProbe:
            exec:
              command: [sh, -c, "find /tmp/heartbeat -mmin -1 | grep -q ."]
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            exec:
              command: [sh, -c, "find /tmp/heartbeat -mmin -1 | grep -q ."]
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 4
          resources:
            requests: {cpu: "1", memory: 2Gi, ephemeral-storage: 4Gi}
            limits: {cpu: "2", memory: 8Gi}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 20Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: worker
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: worker}
