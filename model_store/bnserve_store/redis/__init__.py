"""The connection to Redis, and the locks in it. Jobs, counts and hot models have folders of their own."""
