"""Defines, trains and exports the networks that Panicle runs."""
