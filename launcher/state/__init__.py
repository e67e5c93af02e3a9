"""What is true of each job.

`study.py` reads the run folders into the facts of `facts.py`. `resolve.py` turns one job's facts
into one of the states of `states.py`. Every command and every worker asks that one function.
"""
