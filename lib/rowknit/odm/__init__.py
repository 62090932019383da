"""The ODM job: queued customers into wide rows."""
