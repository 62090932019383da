"""The job that keeps event tables up to date from the raw ones."""
