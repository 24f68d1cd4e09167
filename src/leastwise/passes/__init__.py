"""Visits to the rows: a map over batches and a merge, run by threads or by Dask."""
