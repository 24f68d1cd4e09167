"""Where a table begins and ends among titles, notes and totals."""
