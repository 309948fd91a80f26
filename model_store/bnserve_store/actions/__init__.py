"""One module a use case. Routes and tasks call these, and these call the adapters."""
