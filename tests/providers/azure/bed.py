"""Azure Resource Manager, AKS's Machines API and the retail price list, on loopback.

Paths, fields and status codes follow Azure's API specification, and each machine is held against the
types that the SDK generates from it. Error codes and the late failure of a creation follow what Azure's
Karpenter provider handles. The prices are made up. None of it has been compared with Azure itself.
"""

import asyncio
import copy
import enum
import re
import ssl
import typing
from datetime import UTC, datetime

from aiohttp import web
from azure.core.credentials import AccessToken
from azure.mgmt.containerservice import models, types

from moksu.providers.azure.gateway import Connection
from moksu.sandbox.certificates import Authority

REGION = "westus2"
SUBSCRIPTION, GROUP, CLUSTER, POOL = "00000000-0000-0000-0000-000000000000", "demo-group", "demo", "moksu"
NODE_GROUP = f"MC_{GROUP}_{CLUSTER}_{REGION}"
SCOPE = f"/subscriptions/{SUBSCRIPTION}"
CLUSTER_PATH = (
    f"{SCOPE}/resourceGroups/{GROUP}/providers/Microsoft.ContainerService/managedClusters/{CLUSTER}"
)
IMAGE = "AKSUbuntu-2404gen2containerd"
PAGE_SIZE = 2
_MACHINE_NAME = re.compile(r"[a-zA-Z0-9][-_a-zA-Z0-9]{0,33}")
_SET_BY_AKS = re.compile(r"(.*\.)?(kubernetes\.azure\.com|kubernetes\.io|k8s\.io)/.*|agentpool")
_READ_ONLY = {"resourceId", "nodeImageVersion", "provisioningState", "eTag", "status", "nodeName"}


class DummyCredential:
    async def get_token(self, *scopes, **_):
        return AccessToken("dummy", 2**32)

    async def close(self):
        pass


def sku(name, cpus, memory, family, *, zones=("1", "2", "3"), restrictions=(), **more):
    capabilities = {
        "vCPUs": cpus,
        "MemoryGB": memory,
        "CpuArchitectureType": "x64",
        "HyperVGenerations": "V1,V2",
        "LowPriorityCapable": True,
        "PremiumIO": True,
        "EncryptionAtHostSupported": True,
        "MaxDataDiskCount": 2 * cpus,
        **more,
    }
    return {
        "resourceType": "virtualMachines",
        "name": f"Standard_{name}",
        "family": f"standard{family}Family",
        "locations": [REGION],
        "locationInfo": [{"location": REGION, "zones": list(zones), "zoneDetails": []}],
        "capabilities": [{"name": key, "value": str(value)} for key, value in capabilities.items()],
        "restrictions": list(restrictions),
    }


def restriction(kind, **where):
    info = {"locations": [REGION], **where}
    return {
        "type": kind,
        "values": [REGION],
        "restrictionInfo": info,
        "reasonCode": "NotAvailableForSubscription",
    }


def meter(name, price, *, suffix="", product="Virtual Machines Series", **more):
    return {
        "armSkuName": f"Standard_{name}",
        "skuName": f"{name.replace('_', ' ')}{suffix}",
        "productName": product,
        "retailPrice": price,
        "effectiveStartDate": "2024-01-01T00:00:00Z",
        "unitOfMeasure": "1 Hour",
        **more,
    }


PRICED_SKUS = (
    (0.10, sku("D2s_v5", 2, 8, "DSv5")),
    (0.20, sku("D4s_v5", 4, 16, "DSv5")),
    (0.40, sku("D8s_v5", 8, 32, "DSv5", restrictions=[restriction("Zone", zones=["3"])])),
    (0.26, sku("E4s_v5", 4, 32, "ESv5", EncryptionAtHostSupported=False)),
    (0.22, sku("D4pls_v6", 4, 8, "Dplsv6", CpuArchitectureType="Arm64", HyperVGenerations="V2")),
    (0.50, sku("NC4as_T4_v3", 4, 28, "NCASv3_T4", GPUs=1, zones=(), LowPriorityCapable=False)),
    (0.01, sku("B1s", 1, 1, "BS")),
    (0.01, sku("E4-2s_v5", 4, 32, "ESv5")),
    (0.01, sku("DC2as_v5", 2, 8, "DCASv5")),
    (0.01, sku("NV4as_v4", 4, 14, "NVSv4", GPUs=1)),
    (0.01, sku("F2s_v2", 2, 4, "FSv2", restrictions=[restriction("Location")])),
)


def _meters():
    for price, listed in PRICED_SKUS:
        name = listed["name"].removeprefix("Standard_")
        yield meter(name, price)
        yield meter(name, price / 5, suffix=" Spot")
    yield meter("D2s_v5", 0.18, product="Virtual Machines Dsv5 Series Windows")
    yield meter("D2s_v5", 0.02, suffix=" Low Priority")
    yield meter("D2s_v5", 0.13, product="Dsv5 Series Cloud Services")
    yield meter("D2s_v5", 0.11, effectiveEndDate="2024-06-30T23:59:00Z")
    yield meter("D2s_v5", 0.12, effectiveStartDate="2099-01-01T00:00:00Z")


def quota_error(quota, limit):
    message = (
        f"Operation could not be completed as it results in exceeding approved {quota} quota. "
        f"Additional details - Location: {REGION}, Current Limit: {limit}, Current Usage: 0"
    )
    return "OperationNotAllowed", message


def _error(status, code, message, **headers):
    return web.json_response({"error": {"code": code, "message": message}}, status=status, headers=headers)


def _faults(value, hint, path):
    """Where a value departs from the specification."""
    options = typing.get_args(hint) if typing.get_origin(hint) is typing.Union else (hint,)
    hint = options[-1]
    if isinstance(hint, enum.EnumMeta):
        if value not in [member.value for member in hint]:
            yield f"{path} cannot be {value}"
    elif hasattr(hint, "__total__"):
        fields = typing.get_type_hints(hint, {**vars(models), **vars(types)})
        for key, child in value.items():
            if key not in fields or key in _READ_ONLY:
                yield f"{path}.{key} cannot be set"
            else:
                yield from _faults(child, fields[key], f"{path}.{key}")
    elif not isinstance(value, typing.get_origin(hint) or hint):
        yield f"{path} must be {hint}"


class Bed:
    def __init__(self):
        self.kubernetes_version, self.cluster_state = "1.34.1", "Succeeded"
        self.network = {
            "networkPlugin": "azure",
            "networkPluginMode": "overlay",
            "networkDataplane": "cilium",
        }
        self.pool_mode = "Machines"
        self.image_versions = ["202511.07.0", "202510.29.0"]
        self.booted_image_version = "202511.07.0"
        self.machines = {}
        self.created = []
        """The body of each accepted creation."""
        self.failure = lambda machine: None
        """The code and message with which an accepted machine fails, if it does."""
        self.booting = asyncio.Event()
        """Cleared, it keeps machines in the state Creating."""
        self.booting.set()
        self.on_boot = lambda machine: None
        self.refusals = []
        """Each is a method, a part of a path, a status, a code and a message, and answers one request."""
        self.requests = []
        self._operations = set()

    async def start(self, folder):
        authority = Authority(folder, "azure-bed")
        pair, tls = authority.issue("server"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(pair.certificate, pair.key)
        pool = f"{CLUSTER_PATH}/agentPools/{POOL}"
        app = web.Application(middlewares=[self._front])
        app.add_routes(
            [
                web.get(CLUSTER_PATH, self._cluster),
                web.get(pool, self._pool),
                web.get(f"{pool}/machines", self._list),
                web.get(pool + "/machines/{name}", self._get),
                web.put(pool + "/machines/{name}", self._put),
                web.post(f"{pool}/deleteMachines", self._delete),
                web.get(f"{SCOPE}/providers/Microsoft.Compute/skus", self._skus),
                web.get(
                    f"{SCOPE}/providers/Microsoft.ContainerService/locations/{REGION}/nodeImageVersions",
                    self._images,
                ),
                web.get("/api/retail/prices", self._prices),
            ]
        )
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=tls).start()
        url = f"https://127.0.0.1:{self._runner.addresses[0][1]}"
        self.connection = Connection(DummyCredential(), url, url, str(authority.certificate))

    async def stop(self):
        for operation in self._operations:
            operation.cancel()
        await self._runner.cleanup()

    def states(self):
        return [machine["properties"]["provisioningState"] for machine in self.machines.values()]

    @web.middleware
    async def _front(self, request, handler):
        self.requests.append((request.method, request.path))
        is_public = request.path.startswith("/api/")
        if request.headers.get("Authorization") != (None if is_public else "Bearer dummy"):
            return _error(401, "AuthenticationFailed", "The token is missing, or was sent to the price list.")
        if "api-version" not in request.query:
            return _error(400, "MissingApiVersionParameter", "The api-version query parameter is required.")
        for refusal in self.refusals:
            method, part, status, code, message = refusal
            if method == request.method and part in str(request.url):
                self.refusals.remove(refusal)
                return _error(status, code, message, **({"Retry-After": "0"} if status == 429 else {}))
        try:
            return await handler(request)
        except web.HTTPNotFound:
            return _error(404, "NotFound", f"{request.path} was not found.")

    async def _cluster(self, _):
        properties = {
            "provisioningState": self.cluster_state,
            "kubernetesVersion": self.kubernetes_version.rpartition(".")[0],
            "currentKubernetesVersion": self.kubernetes_version,
            "nodeResourceGroup": NODE_GROUP,
            "networkProfile": self.network,
        }
        return web.json_response({"id": CLUSTER_PATH, "location": REGION, "properties": properties})

    async def _pool(self, _):
        return web.json_response({"name": POOL, "properties": {"mode": self.pool_mode}})

    async def _list(self, request):
        return _page(request, list(self.machines.values()))

    async def _get(self, request):
        if machine := self.machines.get(request.match_info["name"]):
            return web.json_response(machine)
        raise web.HTTPNotFound

    async def _put(self, request):
        name, body = request.match_info["name"], await request.json()
        if faults := list(_faults(body, types.Machine, "machine")):
            return _error(400, "UnmarshalError", "; ".join(faults))
        properties = body["properties"]
        unsettable = [key for key in properties["kubernetes"]["nodeLabels"] if _SET_BY_AKS.fullmatch(key)]
        unsettable += [key for key in properties["tags"] if re.search(r"[<>%&\\?/]", key)]
        if unsettable or not _MACHINE_NAME.fullmatch(name):
            return _error(400, "InvalidParameter", f"{unsettable or name} is not allowed.")
        if name in self.machines:
            return _error(409, "PropertyChangeNotAllowed", f"Machine {name} exists.")
        self.created.append(copy.deepcopy(body))
        if properties["priority"] == "Regular":
            del properties["priority"]
        properties["kubernetes"]["currentOrchestratorVersion"] = properties["kubernetes"][
            "orchestratorVersion"
        ]
        vm = f"aks-{POOL}-{name}-12345678-vm"
        properties |= {
            "resourceId": f"{SCOPE}/resourceGroups/{NODE_GROUP}/providers/Microsoft.Compute/virtualMachines/{vm}",
            "provisioningState": "Creating",
            "nodeImageVersion": f"{IMAGE}-{self.booted_image_version}",
            "status": {"creationTimestamp": datetime.now(UTC).isoformat(), "driftAction": "Synced"},
        }
        machine = self.machines[name] = {"id": request.path, "name": name, **body}
        self._operations.add(asyncio.create_task(self._boot(machine)))
        # As in the specification's example, the first answer does not name the VM.
        accepted = copy.deepcopy(machine)
        del accepted["properties"]["resourceId"]
        return web.json_response(
            accepted, status=201, headers={"Azure-AsyncOperation": f"{request.url}/operation"}
        )

    async def _boot(self, machine):
        await asyncio.sleep(0.01)
        await self.booting.wait()
        properties = machine["properties"]
        if failure := self.failure(machine):
            cause = {"code": failure[0], "message": failure[1]}
            properties["status"]["provisioningError"] = {"code": "Failed", "message": "", "details": [cause]}
            properties["provisioningState"] = "Failed"
        elif properties["provisioningState"] == "Creating":
            properties["provisioningState"], properties["status"]["vmState"] = "Succeeded", "Running"
            self.on_boot(machine)

    async def _delete(self, request):
        names = [name for name in (await request.json())["machineNames"] if name in self.machines]
        if not names:
            return _error(400, "InvalidParameter", "Cannot find any valid machines to delete.")
        for name in names:
            self.machines[name]["properties"]["provisioningState"] = "Deleting"
            asyncio.get_running_loop().call_later(0.2, self.machines.pop, name, None)
        return web.Response(status=202, headers={"Location": f"{request.url}/operation"})

    async def _skus(self, request):
        disks = {"resourceType": "disks", "name": "Premium_LRS", "locations": [REGION], "restrictions": []}
        here = request.query["$filter"] == f"location eq '{REGION}'"
        return _page(request, [disks, *(listed for _, listed in PRICED_SKUS)] if here else [], size=8)

    async def _images(self, request):
        gallery, _, image = IMAGE.partition("-")
        listed = [{"os": gallery, "sku": image, "version": version} for version in self.image_versions]
        return _page(request, [*listed, {"os": "AKSWindows", "sku": "2022", "version": "999999.1.1"}])

    async def _prices(self, request):
        here = f"armRegionName eq '{REGION}'" in request.query["$filter"]
        return _page(request, list(_meters()) if here else [], size=20, keys=("Items", "NextPageLink"))


def _page(request, items, size=PAGE_SIZE, keys=("value", "nextLink")):
    start = int(request.query.get("skip", 0))
    following = str(request.url.update_query(skip=start + size)) if start + size < len(items) else None
    return web.json_response(dict(zip(keys, (items[start : start + size], following), strict=True)))
