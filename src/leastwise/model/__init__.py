"""The fitted model, its records, and prediction."""
