"""Search and tuning: settings, draws, standings, rules and samplers.

This package is pure: it touches no files, processes or clock. A worker feeds it from the run
folder in `worker/search/`.
"""
