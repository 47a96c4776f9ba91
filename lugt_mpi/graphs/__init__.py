"""Graphs, their weights and spectra, and gossip schemes. Only rank 0 builds them."""
