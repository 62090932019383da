"""The ingest job: feeds into the entity tables, the queues and the rejects topic."""
