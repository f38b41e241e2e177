"""`bench schedule`: how quickly a scheduler binds pods to simulated nodes, and what that costs it."""
