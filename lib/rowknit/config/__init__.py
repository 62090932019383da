"""The `rowknit.yaml` file: models, types and located errors. Never imports pyspark."""
