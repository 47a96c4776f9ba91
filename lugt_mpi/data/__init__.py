"""Rows of data: generated, read from files, and dealt to agents."""
