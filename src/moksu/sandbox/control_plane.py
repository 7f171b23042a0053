"""Starts etcd, kube-apiserver, kube-scheduler and kube-controller-manager on loopback.

Only etcd and the API server listen, on free ports and behind TLS with client authentication. etcd trusts an
authority of its own, so no Kubernetes credential opens it. RBAC and service-account tokens work.
"""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from moksu.sandbox.admin import Admin, RequestFailed
from moksu.sandbox.binaries import ensure_binaries
from moksu.sandbox.certificates import Authority, write_new_key, write_private
from moksu.sandbox.errors import SandboxError
from moksu.sandbox.processes import Program, Supervisor, free_ports

START_TIMEOUT_SECONDS = 180
PORT_ATTEMPTS = 3

# Those that act on workloads, nodes and claims. The rest need a cloud, a network or real kubelets.
CONTROLLERS = (
    "clusterrole-aggregation-controller",
    "cronjob-controller",
    "daemonset-controller",
    "deployment-controller",
    "disruption-controller",
    "garbage-collector-controller",
    "job-controller",
    "namespace-controller",
    "node-lifecycle-controller",
    "persistentvolume-binder-controller",
    "persistentvolume-protection-controller",
    "persistentvolumeclaim-protection-controller",
    "pod-garbage-collector-controller",
    "replicaset-controller",
    "replicationcontroller-controller",
    "resourceclaim-controller",
    "serviceaccount-controller",
    "statefulset-controller",
    "taint-eviction-controller",
    "ttl-after-finished-controller",
)


class ControlPlane:
    """Use as `with ControlPlane(crds) as plane:`; leaving the block removes every trace.

    `crds` are installed before kube-controller-manager starts, so that its garbage collector knows them
    at once. `workloads=False` starts the API server alone: lighter, but nothing creates or schedules pods.
    """

    admin: Admin
    server: str
    kubeconfig: Path

    def __init__(self, crds: Iterable[Mapping[str, Any]] = (), *, workloads: bool = True) -> None:
        self.binaries = ensure_binaries()
        self.programs: dict[str, Program] = {}
        self._crds = list(crds)
        self._workloads = workloads

    def __enter__(self) -> Self:
        self.supervisor = Supervisor()
        self.folder = self.supervisor.folder
        try:
            self._start()
        except BaseException:
            self.supervisor.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.supervisor.close()
        self.admin.close()

    def kubectl(self, *args: str, stdin: str | None = None) -> str:
        """Runs kubectl as the administrator and returns its output."""
        connection = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder / 'kubectl-cache'}"]
        return self._run("kubectl", [*connection, *args], stdin)

    def etcdctl(self, *args: str) -> str:
        return self._run("etcdctl", [*self._etcd_access, *args], None)

    def install_crds(self, crds: Iterable[Mapping[str, Any]]) -> None:
        """Applies the definitions and waits until their kinds are served."""
        specs = [self.admin.apply(crd)["spec"] for crd in crds]
        self.wait_for("the CRDs", lambda: all(self._serves(spec) for spec in specs))

    def service_account_kubeconfig(self, namespace: str, name: str) -> Path:
        """A kubeconfig with just the rights of an existing ServiceAccount."""
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        answer = self.admin.request("POST", path, {"spec": {"expirationSeconds": 24 * 3600}})
        return self.write_kubeconfig(f"{namespace}.{name}", {"token": answer["status"]["token"]}, namespace)

    def write_kubeconfig(self, name: str, user: Mapping[str, Any], namespace: str = "default") -> Path:
        cluster = {"server": self.server, "certificate-authority": str(self._authority.certificate)}
        context = {"cluster": "moksu-sandbox", "user": name, "namespace": namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "moksu-sandbox", "cluster": cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": "moksu-sandbox", "context": context}],
            "current-context": "moksu-sandbox",
        }
        path = self.folder / f"{name}.kubeconfig"
        write_private(path, json.dumps(config, indent=2).encode())
        return path

    def wait_until_ready(self) -> None:
        self.wait_for("the API server", lambda: self.admin.answers("/readyz"))

    def wait_for(self, what: str, is_done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while not is_done():
            self.check_alive()
            if time.monotonic() > deadline:
                raise SandboxError(f"gave up waiting for {what} after {START_TIMEOUT_SECONDS} s")
            time.sleep(0.1)

    def check_alive(self) -> None:
        for name, program in self.programs.items():
            if program.exit_code is not None:
                raise SandboxError(f"{name} exited with code {program.exit_code}:\n{program.output(15)}")

    def _start(self) -> None:
        self._authority = Authority(self.folder, "kubernetes-ca")
        self._start_servers()
        self.install_crds(self._crds)
        # Pods are refused until their account exists; making it here spares a wait for its controller.
        self.wait_for("the default namespace", lambda: self.admin.answers("/api/v1/namespaces/default"))
        self.admin.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}})
        if self._workloads:
            self._start_workload_controllers()

    def _start_servers(self) -> None:
        for attempts_left in reversed(range(PORT_ATTEMPTS)):
            api_port, client_port, peer_port = free_ports(3)
            self._start_api_server(api_port, self._start_etcd(client_port, peer_port))
            try:
                self.wait_until_ready()
                return
            except SandboxError as error:
                if not attempts_left or "address already in use" not in str(error):
                    raise
            while self.programs:
                self.programs.popitem()[1].kill()

    def _start_etcd(self, client_port: int, peer_port: int) -> dict[str, object]:
        """Returns the flags with which the API server reaches it."""
        authority = Authority(self.folder, "etcd-ca")
        server, client = authority.issue("etcd"), authority.issue("etcd-client")
        client_url, peer_url = f"https://127.0.0.1:{client_port}", f"https://127.0.0.1:{peer_port}"
        flags: dict[str, object] = {
            "data-dir": self.folder / f"etcd-{client_port}",
            "listen-client-urls": client_url,
            "advertise-client-urls": client_url,
            "listen-peer-urls": peer_url,
            "initial-advertise-peer-urls": peer_url,
            "initial-cluster": f"default={peer_url}",
            "unsafe-no-fsync": "true",  # The data is thrown away anyway.
            "logger": "zap",
            "log-level": "warn",
        }
        for side in ("", "peer-"):
            flags[f"{side}cert-file"] = server.certificate
            flags[f"{side}key-file"] = server.key
            flags[f"{side}trusted-ca-file"] = authority.certificate
            flags[f"{side}client-cert-auth"] = "true"
        self._spawn("etcd", flags)
        self._etcd_access = _as_arguments(
            {
                "endpoints": client_url,
                "cacert": authority.certificate,
                "cert": client.certificate,
                "key": client.key,
            }
        )
        return {
            "etcd-servers": client_url,
            "etcd-cafile": authority.certificate,
            "etcd-certfile": client.certificate,
            "etcd-keyfile": client.key,
        }

    def _start_api_server(self, port: int, etcd_flags: Mapping[str, object]) -> None:
        serving = self._authority.issue("kube-apiserver")
        admin = self._authority.issue("admin", group="system:masters")
        token_key = self.folder / "service-accounts.key"
        write_new_key(token_key)
        self.server = f"https://127.0.0.1:{port}"
        self.admin = Admin(port, self._authority.certificate, admin)
        self.kubeconfig = self.write_kubeconfig(
            "admin", {"client-certificate": str(admin.certificate), "client-key": str(admin.key)}
        )
        flags = {
            **etcd_flags,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",  # The default one refuses to advertise loopback.
            "secure-port": port,
            "cert-dir": self.folder,
            "tls-cert-file": serving.certificate,
            "tls-private-key-file": serving.key,
            "client-ca-file": self._authority.certificate,
            "anonymous-auth": "false",
            "authorization-mode": "RBAC",
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-account-key-file": token_key,
            "service-account-signing-key-file": token_key,
            "service-cluster-ip-range": "10.96.0.0/16",
            "allow-privileged": "true",  # Common DaemonSets ask for it, and no container really runs.
            "enable-priority-and-fairness": "false",
            "profiling": "false",
        }
        self._spawn("kube-apiserver", flags)

    def _start_workload_controllers(self) -> None:
        flags = {
            "kubeconfig": self.kubeconfig,
            "leader-elect": "false",
            "secure-port": 0,
            "kube-api-qps": 500,
            "kube-api-burst": 1000,
        }
        self._spawn("kube-scheduler", flags)
        self._spawn("kube-controller-manager", {**flags, "controllers": ",".join(CONTROLLERS)})
        first_work = "/api/v1/namespaces/kube-system/serviceaccounts/default"
        self.wait_for("kube-controller-manager", lambda: self.admin.answers(first_work))

    def _serves(self, crd_spec: Mapping[str, Any]) -> bool:
        version = next(version["name"] for version in crd_spec["versions"] if version["served"])
        try:
            path = self.admin.path(f"{crd_spec['group']}/{version}", crd_spec["names"]["kind"])
        except RequestFailed:
            return False
        return self.admin.answers(path)

    def _spawn(self, name: str, flags: Mapping[str, object]) -> None:
        command = [str(self.binaries / name), *_as_arguments(flags)]
        self.programs[name] = self.supervisor.spawn(name, command, self._environment())

    def _run(self, name: str, args: list[str], stdin: str | None) -> str:
        command = [str(self.binaries / name), *args]
        done = subprocess.run(
            command, input=stdin or "", env=self._environment(), capture_output=True, text=True
        )
        if done.returncode:
            raise SandboxError(f"{name} failed: {done.stderr.strip()}")
        return done.stdout

    def _environment(self) -> dict[str, str]:
        """Nothing is inherited: a proxy or an ETCD_ variable of the user's would change what runs."""
        return {
            "HOME": str(self.folder),
            "PATH": os.defpath,
            "GOGC": "200",  # Trades memory for CPU time.
            "ETCD_UNSUPPORTED_ARCH": "arm64",  # etcd 3.4 will not start on Arm without it.
        }


def _as_arguments(flags: Mapping[str, object]) -> list[str]:
    return [f"--{name}={value}" for name, value in flags.items()]
