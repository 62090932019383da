"""Users' files, as people save them. No Spark."""
