"""Numeric series: their readers, and the scaling that turns them into a network's inputs."""
