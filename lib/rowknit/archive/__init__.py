"""The job that lands topics in raw Delta tables."""
