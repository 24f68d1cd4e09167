"""From raw cells to typed, cleaned columns, by rules that are learned once and replayed."""
