"""Arrays to arrays: the scan, the encoder, pooling and the whole network."""
