"""Generated sequences that show what a cell can compute and how long it remembers."""
