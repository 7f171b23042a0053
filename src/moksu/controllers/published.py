"""What the running controller publishes in a ConfigMap, so that other commands plan as it does.

That is its planning settings, what each pool can launch at what price, and what it has learnt of the load. Back-offs
need no copy, since they are on the objects that they concern.

A reader ignores what it does not know, and a copy that is no longer renewed.
"""

import base64
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, TypeVar, get_type_hints

import msgspec

from moksu.api import labels
from moksu.api.core import ConfigMap
from moksu.api.errors import InputError
from moksu.api.load import LoadTrend
from moksu.api.model import Model
from moksu.api.resources import CONFIG_MAPS
from moksu.api.timestamps import format_timestamp, parse_timestamp
from moksu.catalog.types import Catalog, InstanceType
from moksu.kube.client import Client
from moksu.kube.errors import Forbidden

NAME = "moksu-controller"
RENEWED_AT, SETTINGS, OFFERINGS, LOAD = "renewedAt", "settings", "offerings", "load"
RENEW_SECONDS = 300.0
STALE_SECONDS = 3 * RENEW_SECONDS

T = TypeVar("T")
TypesByPool = Mapping[str, tuple[InstanceType, ...]]

_USUAL_NAMESPACE = "kube-system"
_MAX_UNPACKED_BYTES = 128 * 2**20


@dataclass(frozen=True, kw_only=True)
class Published:
    key: str
    """The ConfigMap's."""
    settings: Mapping[str, str]
    """As flags' values, by field name."""
    catalog: Catalog | None
    """None if the controller has no pool with types."""
    packed: str
    """What `catalog` was read from."""
    load: LoadTrend


class _Offerings(Model):
    """Pools share most of their types, and types most of their values, so each is stored once."""

    fields: list[str]
    values: list[msgspec.Raw]
    types: list[list[int]]
    """For each type, the index in `values` of each of `fields`."""
    lists: list[list[int]]
    """Indexes in `types`."""
    pools: dict[str, int]
    """Indexes in `lists`."""
    problems: dict[str, str]


def pack_offerings(types_by_pool: TypesByPool, problems: Mapping[str, str]) -> str:
    names = [field.name for field in fields(InstanceType)]
    values: dict[bytes, int] = {}
    types: dict[tuple[int, ...], int] = {}

    seen: dict[int, int] = {}

    def value_index(value: object) -> int:
        if id(value) not in seen:
            seen[id(value)] = values.setdefault(msgspec.json.encode(value, enc_hook=dict), len(values))
        return seen[id(value)]

    def index_of(instance_type: InstanceType) -> int:
        return types.setdefault(
            tuple(value_index(getattr(instance_type, name)) for name in names), len(types)
        )

    distinct = {id(offered): offered for offered in types_by_pool.values()}
    lists = [list(map(index_of, offered)) for offered in distinct.values()]
    content = _Offerings(
        fields=names,
        values=list(map(msgspec.Raw, values)),
        types=list(map(list, types)),
        lists=lists,
        pools={pool: list(distinct).index(id(offered)) for pool, offered in types_by_pool.items()},
        problems=dict(problems),
    )
    return pack(content)


def pack(value: object) -> str:
    return base64.b64encode(zlib.compress(msgspec.json.encode(value))).decode()


def _unpack(packed: str, kind: type[T]) -> T:
    try:
        unpacked = zlib.decompressobj().decompress(base64.b64decode(packed), _MAX_UNPACKED_BYTES)
    except zlib.error as error:
        raise ValueError(error) from None
    return msgspec.json.decode(unpacked, type=kind)


def unpack_offerings(packed: str, as_of: str) -> Catalog | None:
    """Raises ValueError, LookupError or TypeError for what `pack_offerings` did not write."""
    content = _unpack(packed, _Offerings)
    decoders = {name: msgspec.json.Decoder(hint) for name, hint in get_type_hints(InstanceType).items()}
    decoded: dict[tuple[str, int], Any] = {}

    def type_of(indexes: list[int]) -> InstanceType:
        known = [part for part in zip(content.fields, indexes, strict=True) if part[0] in decoders]
        for name, index in known:
            if (name, index) not in decoded:
                decoded[name, index] = decoders[name].decode(content.values[index])
        return InstanceType(**{name: decoded[name, index] for name, index in known})

    types = list(map(type_of, content.types))
    if not types:
        return None
    lists = [tuple(types[index] for index in indexes) for indexes in content.lists]
    by_name = {instance_type.name: instance_type for instance_type in reversed(types)}
    zones = {offering.zone for instance_type in types for offering in instance_type.offerings}
    return Catalog(
        types[0].labels.get(labels.REGION, ""),
        tuple(sorted(zones)),
        as_of,
        tuple(reversed(by_name.values())),
        types_by_pool={pool: lists[index] for pool, index in content.pools.items()},
        pool_problems=content.problems,
    )


async def read_published(
    client: Client, now: float, warn: Callable[[str], None], earlier: Published | None = None
) -> Published | None:
    """None without a running controller. The catalog stays `earlier`'s while it is unchanged."""
    try:
        found = await client.list(CONFIG_MAPS, fields=f"metadata.name={NAME}")
    except Forbidden:
        try:
            found = await client.list(CONFIG_MAPS, _USUAL_NAMESPACE, fields=f"metadata.name={NAME}")
        except Forbidden:
            warn(f"this account may not read the ConfigMap {NAME}, so a controller's settings are not used")
            return None
    return choose_published(found, now, warn, earlier)


def choose_published(
    found: Iterable[ConfigMap], now: float, warn: Callable[[str], None], earlier: Published | None = None
) -> Published | None:
    """Anybody can make a ConfigMap of this name in their own namespace, so a choice is never guessed."""
    live = [config for config in found if config.name == NAME and _is_renewed(config, now, warn)]
    live = [config for config in live if config.namespace == _USUAL_NAMESPACE] or live
    if len(live) > 1:
        warn(f"{' and '.join(config.key for config in live)} each claim to be the controller's: none is used")
    if len(live) != 1:
        return None
    config = live[0]
    packed = config.data.get(OFFERINGS, "")
    try:
        settings = msgspec.json.decode(config.data[SETTINGS], type=dict[str, str])
        load = _unpack(config.data[LOAD], LoadTrend) if config.data.get(LOAD) else LoadTrend()
        if earlier and earlier.packed == packed:
            catalog = earlier.catalog
        else:
            catalog = unpack_offerings(packed, config.data[RENEWED_AT]) if packed else None
    except (ValueError, LookupError, TypeError) as error:
        warn(f"ConfigMap {config.key} cannot be read, and is not used: {error}")
        return None
    flags = {name.replace("-", "_"): value for name, value in settings.items()}
    return Published(key=config.key, settings=flags, catalog=catalog, packed=packed, load=load)


def _is_renewed(config: ConfigMap, now: float, warn: Callable[[str], None]) -> bool:
    try:
        renewed = parse_timestamp(config.data.get(RENEWED_AT, ""))
    except (InputError, ValueError):
        return False
    if now - renewed > STALE_SECONDS:
        warn(f"no controller has renewed {config.key} since {format_timestamp(renewed)}, so it is not used")
    return now - renewed <= STALE_SECONDS
