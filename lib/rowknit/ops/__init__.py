"""The verbs that span jobs or need none."""
