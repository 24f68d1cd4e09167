"""Whether a model still holds: what it keeps of its training rows, what it notes of new ones, and the verdict."""
