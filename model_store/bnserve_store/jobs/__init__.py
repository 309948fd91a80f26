"""Training jobs: their records and leases in Redis, and their messages in Celery."""
