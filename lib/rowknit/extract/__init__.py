"""Warehouse extracts: the archive's changes, as flat tables with history."""
