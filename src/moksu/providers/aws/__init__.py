"""The AWS provider: EC2 instances through EC2 Fleet, for EKS clusters. docs/aws.md describes it."""

from moksu.api.class_kinds.ec2 import EC2
from moksu.api.errors import InputError
from moksu.api.settings.aws import AwsSettings
from moksu.providers.aws.auto_mode import AUTO_MODE
from moksu.providers.aws.catalog import offline
from moksu.providers.base import CloudProvider, ProviderContext
from moksu.providers.declaration import Provider


async def create(context: ProviderContext) -> CloudProvider:
    # Imported here, so that commands which only need the gateway do not load the provider.
    from moksu.providers.aws.gateway import Gateway
    from moksu.providers.aws.provider import AwsProvider

    if not context.settings.aws.cluster_name:
        raise InputError("the AWS provider needs the cluster's name: set --cluster-name or CLUSTER_NAME")
    return AwsProvider(context, Gateway(may_write=context.may_write))


PROVIDER = Provider(
    name="aws",
    node_class=EC2,
    create=create,
    default_catalog=offline.default_catalog,
    offline_types=offline.class_types,
    types_without_class=offline.types_without_class,
    settings=AwsSettings,
    auto_mode=AUTO_MODE,
)
