"""Labelled photos, and the training scenes composed from them."""
