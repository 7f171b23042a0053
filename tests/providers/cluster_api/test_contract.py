import asyncio

import pytest

from tests.providers.cluster_api.rig import ContractRig
from tests.providers.contract import ProviderContract


class TestContract(ProviderContract):
    @pytest.fixture
    async def rig(self):
        rig = ContractRig()
        cluster_api = asyncio.create_task(rig.cluster_api.run())
        await rig.restart()
        yield rig
        await rig.stop()
        assert cluster_api.cancel(), cluster_api.exception()
