"""Stands in for the controllers that are not simulated, by bringing each of their pods back as it was."""

from moksu.api.model import Json
from moksu.api.pod import Pod
from moksu.api.resources import PODS
from moksu.simulation.apiserver.server import ApiServer
from moksu.simulation.apiserver.storage import Record
from moksu.simulation.kubernetes.controller import Controller


class OtherControllers(Controller):
    def __init__(self, server: ApiServer) -> None:
        super().__init__(server)
        self._pods = server.table(PODS)
        self._manifests: dict[str, Json] = {}
        self._pods.listen(self._pod_changed)

    def keep(self, key: str, manifest: Json) -> None:
        """With a name, the successor waits until the pod is gone. With `generateName` it starts as the pod stops."""
        self._manifests[key] = manifest

    def reconcile(self, key: str) -> None:
        manifest, record = self._manifests.get(key), self._pods.get(key)
        if manifest is None or (record and record.view.active):
            return
        if record is None or "name" not in manifest["metadata"]:
            self._manifests[self.server.create(PODS, self._manifests.pop(key)).key] = manifest
        elif record.view.terminal and not record.view.deleting:
            self.server.delete(PODS, key)

    def _pod_changed(self, old: Record[Pod] | None, new: Record[Pod] | None) -> None:
        if old is not None and old.key in self._manifests and not (new and new.view.active):
            self.add(old.key)
