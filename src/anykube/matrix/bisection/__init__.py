"""`anykube bisect`: `search` picks what to try among `candidates`, `trials` runs it, and `differences` explains."""
