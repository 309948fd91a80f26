"""What the requests of one server process share: the store, who may ask, metrics and the log."""
