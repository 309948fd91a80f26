"""A model's validation report, from its folds or from a labelled table, beside a logistic regression."""
