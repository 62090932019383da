"""Batch flows: files or the ODM table, through steps, to files or an entity."""
