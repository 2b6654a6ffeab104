"""Where units run: in this process, in a pool of local ones, or on a Dask cluster."""
