"""The order of the passes. Nothing below this package visits rows by itself."""
