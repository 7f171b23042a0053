"""Finds providers among the installed packages' entry points."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from importlib.metadata import entry_points

from moksu.api.errors import InputError
from moksu.api.meta import Object
from moksu.api.nodepool import NodePool
from moksu.providers import aws
from moksu.providers.base import ProviderFactory
from moksu.providers.declaration import Provider

log = logging.getLogger(__name__)

GROUP = "moksu.providers"
DEFAULT_PROVIDER = aws.PROVIDER


def load_provider(name: str) -> Provider:
    installed = entry_points(group=GROUP)
    if name not in installed.names:
        raise InputError(
            f"--provider: there is no provider {name!r}; choose {' or '.join(sorted(installed.names))}"
        )
    return declaration_of(installed[name].load(), name)


def declaration_of(factory: ProviderFactory, name: str = "") -> Provider:
    """A bare factory declares nothing, and launches the pools of EC2NodeClasses."""
    if isinstance(factory, Provider):
        return factory
    return replace(DEFAULT_PROVIDER, name=name, create=factory, settings=None, checks={})


@cache
def installed_providers() -> tuple[Provider, ...]:
    """One for each node class kind, the default first. Loading them makes their kinds and settings known."""
    by_kind = {DEFAULT_PROVIDER.node_class: DEFAULT_PROVIDER}
    for name in sorted(entry_points(group=GROUP).names):
        try:
            provider = load_provider(name)
        except Exception as error:  # another package's fault must not stop every command
            log.warning("the provider %s cannot be loaded: %s", name, error)
        else:
            by_kind.setdefault(provider.node_class, provider)
    return tuple(by_kind.values())


def provider_for(objects: Iterable[Object]) -> Provider:
    """The one whose kind of class most pools name. Without pools, the one with a class among the objects."""
    providers = installed_providers()
    pools: Counter[Provider] = Counter()
    classes: Counter[Provider] = Counter()
    by_type = {provider.node_class.resource.type: provider for provider in providers}
    for obj in objects:
        if isinstance(obj, NodePool):
            reference = obj.spec.template.spec.node_class_ref
            pools.update(provider for provider in providers if provider.node_class.matches(reference))
        elif owner := by_type.get(type(obj)):
            classes[owner] += 1
    return max(providers, key=lambda provider: (pools[provider], classes[provider]))
