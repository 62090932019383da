"""Everything that talks to Kafka, Cassandra, Spark or files."""
