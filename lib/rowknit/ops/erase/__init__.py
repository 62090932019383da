"""Removing customers from every store, for good."""
