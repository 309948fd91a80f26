"""What the requests of one server process share: the store, the limits on work, metrics and the log."""
