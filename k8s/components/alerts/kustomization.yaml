apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

# Alert rules for the Prometheus Operator. See docs/monitoring.md.
resources:
  - rules.yaml
