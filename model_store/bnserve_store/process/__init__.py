"""What every server process needs: its start, its logs, its scratch folders and a circuit breaker."""
