"""`otelreplay.pth` imports this under `record` and `replay`, just before Python looks for `sitecustomize`.

So our `sitecustomize` runs even where PYTHONPATH is ignored or was replaced.
"""

import os
import sys

sys.path.insert(0, os.path.join(os.path.dirname(os.path.abspath(__file__)), "bootstrap"))
