"""The same work on many items, on threads or on a Dask cluster."""
