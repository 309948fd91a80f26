apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: bnserve
spec:
  # Every API pod reports the same gauges, so the rules take their maximum.
  groups:
    - name: bnserve
      rules:
        - alert: BnserveDrift
          expr: max by (namespace, model, version, feature) (bnserve_drift_feature_distance)
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: "The feature {{ $labels.feature }} of {{ $labels.model }} has drifted."
            description: "See how with: bnserve drift {{ $labels.model }}:{{ $labels.version }} --since 24h"
        - alert: BnserveExpectedAccuracyFell
          expr: >-
            max by (namespace, model, version) (
              (bnserve_held_out_accuracy - bnserve_expected_accuracy > 0.05) and bnserve_drift_rows >= 200
            )
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.model }} is expected to be more than 5 points less accurate than in training."
            description: "Its rows have become harder to classify, or have more gaps."
        - alert: BnserveExpectedErrorRose
          expr: >-
            max by (namespace, model, version) (
              (bnserve_expected_error / bnserve_held_out_error > 1.25) and bnserve_drift_rows >= 200
            )
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.model }} is expected to err by a quarter more than in training."
            description: "Its rows have become harder to predict, or have more gaps."
        - alert: BnserveRowsNotRecorded
          # The counter appears with its first loss, which `increase` alone would miss.
          expr: >-
            sum by (namespace, model, record) (
              increase(bnserve_unrecorded_rows_total[15m]) > 0
              or (bnserve_unrecorded_rows_total unless bnserve_unrecorded_rows_total offset 15m)
            )
          labels:
            severity: critical
          annotations:
            summary: "Predictions of {{ $labels.model }} are missing from its {{ $labels.record }}."
            description: "Check that Redis answers, and that a worker runs and reaches MLflow."
