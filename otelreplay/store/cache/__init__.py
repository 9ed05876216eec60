"""Steps and digests that were derived from a run, kept so that they are derived once."""
