"""What is kept of a model's traffic: counts in Redis and, where it is switched on, a log of the rows.

A logged prediction is an `entry`. It goes through a `stream` in Redis to a `shelf` of Parquet files.
"""
