"""`moksu convert`."""

import sys

from moksu.api.errors import InputError
from moksu.cli.options import Files, warn
from moksu.manifests.conversion import to_v1
from moksu.manifests.loading import decode_all, latest_of_each, read_some_documents
from moksu.manifests.writer import to_yaml


def command(*, files: Files = None) -> None:
    """Convert older Karpenter and EKS Auto Mode manifests to v1, on standard output.

    Defaults that have changed are written out, and what cannot be kept gets a warning. Other objects
    pass through, with Karpenter's old label and annotation names updated.
    """
    if not files:
        raise InputError("convert needs manifests: give -f FILE, -f FOLDER or -f - for standard input")
    documents = to_v1(
        latest_of_each(read_some_documents(files, warn, whole=True), warn), warn, leftovers=True
    )
    checked = decode_all(documents, warn)
    sys.stdout.buffer.write(to_yaml(document.body for document in checked.documents).encode())
