"""Upgrading a running cluster. `route` and `removals` check first, and `steps` then moves it, with `drain`."""
