"""Measuring on several boards at once: from this host, or through Dask."""
