import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def corpus():
    """The folder of models with known right answers."""
    folder = os.environ.get("SHAPESTEP_CORPUS")
    if not folder:
        pytest.skip("set SHAPESTEP_CORPUS to the folder of test models")
    return Path(folder)
