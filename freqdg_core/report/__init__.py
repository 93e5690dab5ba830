"""Tables, figures and verdicts, made from run records."""
