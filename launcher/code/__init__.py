"""Which code each job ran, and whether that is still the project's.

`recording.py` is the worker's part, and `usage.py` reads what it and the job have listed.
`stage.py` compares one run folder's versions with `today.py`. `study.py` gives each job its label.
"""
