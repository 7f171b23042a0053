"""`moksu crds`."""

import sys

from moksu.api.crds import all_crds
from moksu.manifests.writer import to_yaml
from moksu.providers.registry import installed_providers, load_provider


def command(*, provider: str | None = None) -> None:
    """Print the custom resource definitions, for `kubectl apply --server-side -f -`.

    Parameters
    ----------
    provider
        Leave out the node classes of every other provider.
    """
    providers = [load_provider(provider)] if provider else installed_providers()
    sys.stdout.write(to_yaml(all_crds(*(declared.node_class.definition for declared in providers))))
