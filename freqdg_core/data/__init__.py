"""Finding, reading, drawing, decoding and augmenting pictures."""
