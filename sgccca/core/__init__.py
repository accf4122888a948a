"""The typed records that every other part passes around: recordings, batches and graphs."""
