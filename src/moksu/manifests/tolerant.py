"""Documents to typed objects, leaving out each one that is wrong instead of stopping at it."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from moksu.api.errors import InputError
from moksu.manifests.conversion import to_v1
from moksu.manifests.decoding import Decoded, decode
from moksu.manifests.document import Document, Warn
from moksu.manifests.hcl import is_computed
from moksu.manifests.loading import Manifests, latest_of_each

_MOST_ERRORS_AN_OBJECT = 5
_CONVERTED_GROUPS = ("karpenter.sh", "karpenter.k8s.aws", "eks.amazonaws.com")


@dataclass
class Loader:
    warn: Warn
    errors: list[str] = field(default_factory=list)
    wrong: list[Document] = field(default_factory=list)
    computed: list[Document] = field(default_factory=list)
    """Not wrong, but of no known shape until a variable that stands for a number or a list is filled in."""
    _decoded: dict[Document, Decoded] = field(default_factory=dict)

    def convert(self, documents: Iterable[Document], *, leftovers: bool = False) -> list[Document]:
        latest = latest_of_each(documents, self.warn)
        sound = [document for document in latest if self._converts(document, leftovers)]
        try:
            return to_v1(sound, self.warn, leftovers=leftovers)
        except InputError as error:  # they are wrong only together, such as two that become one object
            self.errors.append(str(error))
            self.wrong += [document for document in sound if document.group in _CONVERTED_GROUPS]
            return [document for document in sound if document.group not in _CONVERTED_GROUPS]

    def decode(self, documents: Iterable[Document]) -> Manifests:
        decoded = {document: self._decode(document) for document in documents}
        return Manifests(
            tuple(document for document, result in decoded.items() if not result.errors),
            {document: result.object for document, result in decoded.items() if result.object is not None},
        )

    def _converts(self, document: Document, leftovers: bool) -> bool:
        try:
            if document.group in _CONVERTED_GROUPS:
                to_v1([document], lambda _: None, leftovers=leftovers)
        except InputError as error:
            self.errors.append(str(error))
            self.wrong.append(document)
            return False
        return True

    def _decode(self, document: Document) -> Decoded:
        if document not in self._decoded:
            self._decoded[document] = result = decode(document)
            mistakes = [problem for problem in result.errors if not is_computed(document, problem.path)]
            self.errors += [document.describe(*problem) for problem in mistakes[:_MOST_ERRORS_AN_OBJECT]]
            # A kind that does not matter has no warnings; one with a variable for a list has no object.
            if result.errors or (result.object is None and result.warnings):
                (self.wrong if mistakes else self.computed).append(document)
            else:
                for problem in result.warnings:
                    if not is_computed(document, problem.path):
                        self.warn(document.describe(*problem))
        return self._decoded[document]
