"""What every server process needs: its start, its logs and its scratch folders."""
