"""`freqdg bench`: our speed beside that of plain PyTorch, in one run."""
