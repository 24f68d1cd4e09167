"""What a model says, in figures and in words."""
