"""Steps and digests that were derived from a run, cached so that this is done once."""
