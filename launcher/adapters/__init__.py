"""Experiments in other forms than a Python `Sweep`. Each becomes one."""
