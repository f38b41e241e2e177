"""`kind` and `docker`, for scripts that were written for those. Each has a module of its name with a `main`."""
