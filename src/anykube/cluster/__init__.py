"""Running clusters. Nothing is imported here, so that the supervisor stays light."""
