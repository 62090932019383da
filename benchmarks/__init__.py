"""rowknit beside a hand-written pipeline, on generated data. `make bench` runs it."""
