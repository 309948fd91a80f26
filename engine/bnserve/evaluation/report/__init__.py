"""The validation report: intervals, curves, breakdowns and baselines, all from held-out predictions."""
