"""The types of what a run folder stores. This package is pure, and `store` reads and writes them.

A field that is added needs a default. Any other change needs a step in `store/migrations.py`.
"""
