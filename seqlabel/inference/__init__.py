"""A trained model: its probabilities, its explanations, and how it is saved and loaded."""
