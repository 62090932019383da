"""What goes to a cluster with a job."""
