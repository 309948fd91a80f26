"""The event loop: it takes the connections, answers what is quick, and gives the rest to Flask's threads."""
