"""The most that the readers of files accept. Input past a limit is refused before it is expanded."""

MAX_JSON_BYTES = 256 * 2**20
MAX_YAML_BYTES = 32 * 2**20
MAX_DUMP_BYTES = 8 * 2**30  # JSON that is read one object at a time
MAX_DUMP_OBJECTS = 400_000
MAX_DUMP_OBJECT_BYTES = 16 * 2**20
MAX_DEPTH = 100
MAX_ALIASED_VALUES = 1_000_000  # what aliases may add to one file

TOO_DEEP = f"nested past the limit of {MAX_DEPTH} levels"
DUMP_ADVICE = "; read the cluster itself, by leaving out -f"
YAML_ADVICE = f" for YAML; use `kubectl get -o json`, as JSON can have {MAX_DUMP_BYTES // 2**30} GiB"
