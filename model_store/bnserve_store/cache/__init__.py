"""The models that a process has loaded, and how they follow the registry."""
