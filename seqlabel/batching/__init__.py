"""From ragged ids to batches of a few fixed shapes."""
