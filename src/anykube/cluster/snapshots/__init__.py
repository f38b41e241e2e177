"""Snapshots of clusters: `store` keeps them, `saving` makes one, and `restoring` gives a cluster its content."""
