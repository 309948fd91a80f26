"""The web console: static pages on the public API."""
