"""The models for a person's own texts, and how they are trained and tested."""
