import os

from hypothesis import settings

os.environ.setdefault("WAVETILE_CHECK", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=200)
settings.load_profile("seeded")
