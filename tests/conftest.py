import os

from hypothesis import settings

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")
