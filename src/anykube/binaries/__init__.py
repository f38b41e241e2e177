"""Where programs come from: sources, checksums and the cache."""
