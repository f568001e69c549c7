"""Writes the record of a release. `./run record COMMIT` runs its two steps, `lab` and `write`."""
