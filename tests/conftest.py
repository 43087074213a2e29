import os
import sys
from pathlib import Path

from hypothesis import settings

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# The tests run in a process for each core, where BLAS's own threads would only spin against each other.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# The coverage tally is tested as a module.
sys.path.append(str(Path(__file__).parents[1] / "tools"))

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")
