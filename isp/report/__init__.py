"""Figures, tables and dashboards."""
