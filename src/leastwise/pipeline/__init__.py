"""The order of the steps in each command. The packages below do the work."""
