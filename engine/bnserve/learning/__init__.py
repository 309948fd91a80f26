"""From a coded table to a fitted, evaluated model. Start at `train.py`."""
