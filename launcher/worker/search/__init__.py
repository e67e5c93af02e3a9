"""A worker's part in tuning: it feeds the rules of `tuning` from the run folder, and obeys them.

Any worker does any of this from the folder alone, so one that dies takes nothing with it.
"""
