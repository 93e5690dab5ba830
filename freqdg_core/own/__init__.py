"""Training on, and predicting for, a user's own pictures."""
