"""Figures, tables and the HTML page, made from saved results alone."""
