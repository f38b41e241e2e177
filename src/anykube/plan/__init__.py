"""The pure planner: a spec and a version in, files and command lines out."""
