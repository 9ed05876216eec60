"""Compares a baseline with a candidate. Nothing in this package reads or writes the store.

`engine.compare_sides` is the entry point. It pairs trials by case (`pairing`) and skips the cases whose
hashes are equal (`digests`). For the others it matches steps (`alignment`), separates root causes from
their cascades (`attribution`) and applies the level (`verdicts`). A case with several trials per side is
judged by `statistics`.
"""
