"""What must hold at every write, judged from the API server's own state with none of the controllers' code.

A controller can act only on what it has seen, so a protection that someone else adds counts once it is
NOTICE_SECONDS old. Its own acts count at once.
"""

import math
from collections import Counter, defaultdict

from moksu.api import labels as keys
from moksu.api import resources as kinds
from moksu.api.duration import parse_duration, parse_duration_or_never
from moksu.api.quantity import parse_resources
from moksu.providers.simulated.instances import instance_in
from tests.faults.world import GPU, NODE_PROTECTIONS, protects_for_ever

NOTICE_SECONDS = 120

_BUDGET_STATUS_LAG = 1.0
_POD_GRACE_SECONDS = 30


class Violation(AssertionError):
    def __init__(self, checker, message):
        super().__init__(f"{checker}: {message}")
        self.checker = checker


def require(holds, checker, message):
    if not holds:
        raise Violation(checker, message)


def is_protected_node(node):
    return any(node.annotations.get(key) == "true" for key in NODE_PROTECTIONS)


class SafetyCheckers:
    def __init__(self, sim):
        self.sim = sim
        self.seen = Counter()
        """How often each checker had something to judge."""
        self._outside_change_at = defaultdict(lambda: -math.inf)
        self._counted_scale = {}
        """By app. Kubernetes recounts a budget only when one of its pods changes, so a scale-up may go unnoticed."""
        self._protected_since = {}
        self._troubled = set()
        self._leaving = {}
        self._pool_sizes = defaultdict(list)
        self._bound_by_moksu = set()
        self._used_nodes = set()
        sim.on_change(kinds.PODS, self._pod_changed)
        sim.on_change(kinds.PODS, self._count_scale)
        for kind in (kinds.DEPLOYMENTS, kinds.STATEFUL_SETS):
            sim.on_change(kind, self._workload_changed)
        sim.on_change(kinds.NODES, self._node_changed)
        sim.on_change(kinds.NODE_CLAIMS, self._claim_changed)
        sim.on_change(kinds.CONFIG_MAPS, self._instance_changed)
        for kind in (kinds.PODS, kinds.NODES, kinds.NODE_CLAIMS, kinds.NODE_POOLS):
            sim.on_change(kind, self._check_writer_leads)

    def _check_writer_leads(self, old, new):
        lease = self.sim.get(kinds.LEASES, f"kube-system/{self.sim.settings.core.leader_election_name}")
        if lease and self.sim.controller_is_writing:
            self.seen["leader"] += 1
            user, holder = self.sim.server.call.user, lease.spec.holder_identity
            require(
                user == holder, "leader", f"{user} wrote {(new or old).key} while {holder} held the lease"
            )

    def _pod_changed(self, old, new):
        if new and not new.is_daemon:
            self._used_nodes.add(new.node_name)
        if old is None or new is None:
            return
        if not self.sim.controller_is_writing:
            self._outside_change_at[old.labels.get("app")] = self.sim.elapsed
            rejected = new.phase == "Failed" and old.phase == "Pending" and old.uid in self._bound_by_moksu
            require(
                not rejected, "binding", f"kubelet rejected {old.key}, which moksu bound to {old.node_name}"
            )
        elif new.node_name and not old.node_name:
            self.seen["binding"] += 1
            self._bound_by_moksu.add(new.uid)
        elif new.deleting and old.active and not self._may_force(old.node_name):
            self._check_pod_protection(old)
            self._check_pdb(old)

    def _workload_changed(self, old, new):
        if old and new and old.spec.replicas != new.spec.replicas:
            self._outside_change_at[new.name] = self.sim.elapsed

    def _count_scale(self, old, new):
        app = (new or old).labels.get("app")
        if app and not self.sim.controller_is_writing:
            self._counted_scale[app] = self._scale(app)

    def _scale(self, app):
        workload = self.sim.get(kinds.DEPLOYMENTS, app) or self.sim.get(kinds.STATEFUL_SETS, app)
        return workload.spec.replicas if workload else math.inf

    def _may_force(self, node_name):
        """Only a termination grace period that is running out, or a broken node, overrides a protection."""
        claim = next((each for each in self.sim.claims() if each.status.node_name == node_name), None)
        if claim is None or not claim.deleting:
            return False
        grace = parse_duration_or_never(claim.spec.termination_grace_period or "Never")
        started = min(claim.deleted_at, claim.created_at + parse_duration_or_never(claim.spec.expire_after))
        running_out = self.sim.clock.now() >= started + grace - _POD_GRACE_SECONDS - 1
        return running_out or (
            node_name in self._troubled and keys.TERMINATION_TIMESTAMP in claim.annotations
        )

    def _is_protected(self, pod):
        value = pod.annotations.get(keys.DO_NOT_DISRUPT)
        if value in (None, "true"):
            return protects_for_ever(pod.annotations)
        return bool(pod.start_time) and self.sim.clock.now() < pod.start_time.timestamp() + parse_duration(
            value
        )

    def _check_pod_protection(self, pod):
        self.seen["do-not-disrupt"] += 1
        require(not self._is_protected(pod), "do-not-disrupt", f"{pod.key} was evicted from {pod.node_name}")

    def _check_pdb(self, pod):
        app = pod.labels.get("app")
        budget = self.sim.get(kinds.PDBS, app or "")
        settled = self.sim.elapsed - self._outside_change_at[app] > _BUDGET_STATUS_LAG
        if budget is None or not pod.ready or not (settled or self.sim.server.call.method == "DELETE"):
            return
        self.seen["pdb"] += 1
        wanted = min(self._scale(app), self._counted_scale.get(app, math.inf))
        floor = budget.spec.min_available or wanted - _amount(budget.spec.max_unavailable, wanted)
        left = len(self.sim.ready_pods(f"app={app}"))
        require(left >= floor, "pdb", f"removing {pod.key} left {left} ready, and its budget keeps {floor}")

    def _node_changed(self, old, new):
        if new is None or not new.ready or (new.deleting and not self.sim.controller_is_writing):
            self._troubled.add((new or old).name)
        if new is not None and is_protected_node(new):
            self._protected_since.setdefault(new.name, self.sim.elapsed)

    def _claim_changed(self, old, new):
        if new is None:
            self._leaving.pop(old.name, None)
        elif (
            old
            and new.deleting
            and not old.deleting
            and self.sim.controller_is_writing
            and self._is_voluntary(old)
        ):
            self._leaving[new.name] = new.pool_name
            self._check_budget(old)
            self._check_node_protection(old)
        if old and new and old.provider_id:
            require(new.provider_id == old.provider_id, "one instance", f"{new.name} changed its instance")
        pool = (new or old).pool_name
        size = sum(each.is_true("Initialized") for each in self.sim.claims(f"{keys.NODE_POOL}={pool}"))
        if not self._pool_sizes[pool] or self._pool_sizes[pool][-1][1] != size:
            self._pool_sizes[pool].append((self.sim.elapsed, size))

    def _is_voluntary(self, claim):
        """Whether nothing forced moksu to delete this working node."""
        name, pool = claim.status.node_name, self.sim.get(kinds.NODE_POOLS, claim.pool_name)
        instance = self.sim.cloud.instance(name)
        if not claim.is_true("Initialized") or name in self._troubled or not instance or instance.ends_at:
            return False
        if "moksu.sh/replacement" in claim.annotations and name not in self._used_nodes:
            return False  # a move gives back what it bought and never used
        if pool is None or pool.uid != claim.metadata.owner_references[0].uid:
            return False
        expired = (
            self.sim.clock.now() >= claim.created_at + parse_duration_or_never(claim.spec.expire_after) - 1
        )
        forceful = pool.annotations.get("moksu.sh/expiry") != "within-budgets"
        scaled_down = pool.is_static and not claim.is_true("DisruptionReason")
        return not (expired and forceful) and not scaled_down

    def _check_budget(self, claim):
        self.seen["budget"] += 1
        pool, sizes = self.sim.get(kinds.NODE_POOLS, claim.pool_name), self._pool_sizes[claim.pool_name]
        ends = [moment for moment, _ in sizes[1:]] + [math.inf]
        size = max(
            size
            for (_, size), end in zip(sizes, ends, strict=True)
            if end > self.sim.elapsed - NOTICE_SECONDS
        )
        condition = claim.condition("DisruptionReason")
        reason = condition.reason if condition else ""
        allowed = min(
            _amount(budget.nodes, size)
            for budget in pool.spec.disruption.budgets
            if budget.reasons is None or reason in budget.reasons
        )
        leaving = [name for name, its_pool in self._leaving.items() if its_pool == pool.name]
        require(
            len(leaving) <= allowed, "budget", f"{leaving} are leaving ({reason}); {allowed} of {size} may"
        )

    def _check_node_protection(self, claim):
        name, now = claim.status.node_name, self.sim.clock.now()
        protected = self.sim.elapsed - self._protected_since.get(name, math.inf) > NOTICE_SECONDS
        require(not protected, "do-not-disrupt", f"the protected node {name} was disrupted")
        if not claim.spec.termination_grace_period:
            for pod in self.sim.ready_pods():
                if pod.node_name == name and now - pod.start_time.timestamp() > NOTICE_SECONDS:
                    require(
                        not self._is_protected(pod), "do-not-disrupt", f"{name} was disrupted under {pod.key}"
                    )

    def _instance_changed(self, old, new):
        instance = instance_in(new or old)
        if instance is not None and new is None:
            self._leaving.pop(instance.claim_name, None)
        if instance is not None and old is None:
            self._check_launch(instance)
        elif instance is not None and new is None and instance.ends_at is None:
            self._check_drained(instance.name)

    def _check_drained(self, name):
        node = self.sim.get(kinds.NODES, name)
        if (
            node
            and keys.REGISTERED in node.labels
            and name not in self._troubled
            and not self._may_force(name)
        ):
            self.seen["drain"] += 1
            left = [pod.key for pod in self.sim.ready_pods() if pod.node_name == name and not pod.is_daemon]
            require(not left, "drain", f"the instance {name} was ended under {left}")

    def _check_launch(self, launched):
        self.seen["one instance"] += 1
        instances = [each for each in map(instance_in, self.sim.objects(kinds.CONFIG_MAPS)) if each]
        # A create that is sent again reuses the name of a claim that someone removed meanwhile.
        claim = self.sim.get(kinds.NODE_CLAIMS, launched.claim_name)
        since = claim.created_at if claim else 0
        twins = [
            each.name
            for each in instances
            if each.claim_name == launched.claim_name and each.launched_at >= since
        ]
        require(len(twins) <= 1, "one instance", f"{launched.claim_name} has the instances {twins}")
        staying = [each for each in instances if self._is_staying(each)]
        if launched not in staying:
            return
        name = launched.machine.labels[keys.NODE_POOL]
        if pool := self.sim.get(kinds.NODE_POOLS, name):
            ours = [each for each in staying if each.machine.labels[keys.NODE_POOL] == name]
            self._check_limits(f"pool {name}", ours, launched, parse_resources(pool.spec.limits))
        if processes := [each for each in self.sim.processes if each.alive]:
            planning = processes[0].settings.planning
            limits = {GPU if key == "gpu" else key: most for key, most in planning.cluster_limits}
            if planning.max_hourly_cost is not None:
                limits["dollars"] = planning.max_hourly_cost + 1e-6
            self._check_limits("the cluster", staying, launched, limits)

    def _is_staying(self, instance):
        """As in Karpenter, a node that is on its way out has given its share of a limit back."""
        claim, node = (
            self.sim.get(kinds.NODE_CLAIMS, instance.claim_name),
            self.sim.get(kinds.NODES, instance.name),
        )
        if claim is None or claim.deleting:
            return False
        return not node.deleting if node else not claim.is_true("Initialized")

    def _check_limits(self, whose, instances, launched, limits):
        def usage(instance):
            return {**instance.machine.capacity, "nodes": 1, "dollars": self.sim.price_of(instance)}

        for resource, most in limits.items():
            self.seen["limit"] += 1
            used = sum(usage(each).get(resource, 0) for each in instances)
            within = used <= most or not usage(launched).get(resource)
            require(within, "limit", f"{launched.claim_name} takes {whose} to {used} {resource}, over {most}")


def _amount(written, total):
    text = str(written)
    return math.ceil(int(text[:-1]) * total / 100) if text.endswith("%") else int(text)
