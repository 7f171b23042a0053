import pytest

from moksu.providers.azure import gateway, machines, provider
from tests.providers.azure.bed import Bed
from tests.providers.azure.rig import Rig


@pytest.fixture
async def bed(tmp_path, monkeypatch):
    """Every connection goes to it, with a dummy credential."""
    bed = Bed()
    await bed.start(tmp_path)
    monkeypatch.setattr(gateway, "connect", lambda: bed.connection)
    monkeypatch.setattr(machines, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(provider, "REFRESH_SECONDS", 0.1)
    yield bed
    await bed.stop()


@pytest.fixture
async def idle_rig(bed):
    """With no provider yet: set the bed up, then `await rig.start(…)`."""
    rig = Rig(bed)
    yield rig
    await rig.stop()


@pytest.fixture
async def rig(idle_rig):
    await idle_rig.start()
    return idle_rig
