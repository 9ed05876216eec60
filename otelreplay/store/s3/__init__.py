"""Keeps a store in an S3 bucket, through a spool folder on this machine."""
