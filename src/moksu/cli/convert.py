"""`moksu convert`."""

import sys

from moksu.api.errors import InputError
from moksu.cli.options import Files, warn
from moksu.cli.repository_report import Exclude, print_reading, require_objects
from moksu.manifests.document import raise_all
from moksu.manifests.repository import read_repository
from moksu.manifests.tolerant import Loader
from moksu.manifests.writer import to_yaml


def command(*, files: Files = None, exclude: Exclude = None) -> None:
    """Convert older Karpenter and EKS Auto Mode manifests to v1, on standard output.

    Defaults that have changed are written out, and what cannot be kept gets a warning. Other objects
    pass through, with Karpenter's old label and annotation names updated. Manifests in Terraform files
    are converted too, and keep their expressions.
    """
    if not files:
        raise InputError("convert needs manifests: give -f FILE, -f FOLDER or -f - for standard input")
    found = read_repository(files, exclude or (), warn, whole=True)
    require_objects(found, files)
    loader = Loader(warn)
    documents = loader.convert(found.documents, leftovers=True)
    loader.decode(documents)
    if found.skipped or len(found.files) > 1 or not documents:
        print_reading(found, every_item=False)
    # The output is often piped into kubectl, which must not get a part of it.
    raise_all([*found.errors, *loader.errors])
    if not documents and found.terraform:
        raise InputError(f"no objects in {', '.join(files)}")
    sys.stdout.buffer.write(to_yaml(document.body for document in documents).encode())
