"""The one scoring path, and the wire formats that lead to it: Open Inference and MLflow's."""
