"""Running one command on a cluster of each version, and reporting how it went."""
