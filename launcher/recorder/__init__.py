"""What runs inside a job's own Python, to record the files that it uses.

A worker puts this folder first on the job's PYTHONPATH. That Python may be an old one with no
gen-sweep, so these modules import nothing of ours, and as little else as they can.
"""
