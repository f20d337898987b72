"""Timings and scores of seqlabel beside its peers."""
