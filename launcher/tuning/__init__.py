"""Search and tuning: settings, draws, standings, rules and samplers. This package is pure.

A worker feeds it from the run folder in `worker/search/`.
"""
