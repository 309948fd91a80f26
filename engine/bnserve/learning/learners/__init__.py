"""One module a learner. `table.py` lists them."""
