apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: bnserve
resources:
  - ../../base
  - scaling.yaml

patches:
  # Otherwise each apply would undo KEDA's count.
  - target: {kind: Deployment, name: worker}
    patch: |
      - op: remove
        path: /spec/replicas
  # Scaling in stops any worker, busy or not. A busy one takes no new job, and has 30 days to finish its own.
  # Nor may its node be removed meanwhile, as the node autoscaler would wait only ten minutes.
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: worker
      spec:
        template:
          metadata:
            annotations:
              cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
          spec:
            terminationGracePeriodSeconds: 2592000
