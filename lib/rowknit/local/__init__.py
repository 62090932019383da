"""Java, jars, and Kafka and Cassandra on loopback."""
