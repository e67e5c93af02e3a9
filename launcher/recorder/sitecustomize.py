"""Python imports this as it starts. It starts the recorder, and then takes itself out of the way.

Any Python that a job starts must be able to parse this file, even Python 2.
"""

import os
import sys

if __name__ == "sitecustomize":
    if hasattr(sys, "addaudithook"):  # Python 3.8 or later
        __import__("gen_sweep_recorder").start()
    _here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _here]
    _this_module = sys.modules.pop(__name__)
    # This is the user's own. If there is none, Python passes over the ImportError as ever.
    __import__("sitecustomize")
