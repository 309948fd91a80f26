"""What is kept in MLflow: runs, versions, aliases and datasets."""
