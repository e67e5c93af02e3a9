"""Launching, and the worker that runs jobs: GPUs, child processes, panes."""
