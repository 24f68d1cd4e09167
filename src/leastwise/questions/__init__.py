"""A file for each question that can be asked of a fitted model."""
