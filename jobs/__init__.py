"""The entry files for spark-submit, shipped as `rowknit._jobs`."""
