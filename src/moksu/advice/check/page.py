"""docs/rules.md, written from the rules themselves."""

from collections.abc import Iterator

from moksu.advice.check.files import MOST_VARIANTS
from moksu.advice.check.rules import AREAS, IGNORE

_INTRODUCTION = f"""\
<!-- Written by `make docs` from the code. -->

# Checks

An autoscaler that replaces nodes at any time exposes every workload that cannot bear it. `moksu check` finds
those, in files or in a cluster, and changes nothing.

```sh
moksu check                                  # the cluster in your kubeconfig
moksu check -f k8s/ -f terraform/            # manifests and Terraform files
helm template shop ./chart | moksu check -f -
moksu check -f k8s/ -o sarif > moksu.sarif   # for code scanning
```

Rules see only what they are given: pass the pools, Services, autoscalers and LimitRanges with the workloads.
An object without a namespace is in `default`.

## In CI

```sh
moksu check -f . --exclude examples --write-baseline moksu-baseline.json   # once: accept what is there today
moksu check -f . --exclude examples --baseline moksu-baseline.json --fail-on warning
```

With a baseline, only findings that are new or have become graver are reported. It knows them by rule and object,
so editing or moving a file does not bring them back. `--exclude` takes a name at any depth, a path or a glob.

A file or object that is wrong is reported and the rest is still checked; the exit status is then 2. Each run ends
by saying, on standard error, what it read and what it skipped. `--verbose` lists every item.

- **Charts' templates and kustomize patches** are skipped: pipe in `helm template` or `kubectl kustomize`. A
  kustomization's `namespace` is not applied either.
- **HelmReleases, Argo CD Applications and custom kinds that run pods** are skipped. Argo Rollouts are checked.
- **Manifests in Terraform** are read from heredocs, HCL objects and the files given to `templatefile`. Expressions
  are not evaluated. One may stand for a name, but an object that has one for a number or a list is skipped, as are
  `%{{ if }}` templates and resources such as `kubernetes_deployment`.
- **An object that several files define**, as for staging and production, is checked in each form, with the objects
  of its own folder, in up to {MOST_VARIANTS} variants. Only a later `-f` replaces an earlier one's objects.

## Results

| Severity | Meaning |
|---|---|
| error | Drains will hang, or pods will have no node |
| warning | Replacing a node can cause an outage, lose work or waste money |
| info | The same, but only in circumstances that the inputs do not show |

The exit status is 1 if there is an error. `--fail-on warning`, `info` or `never` moves that threshold.
The table gives one example of each rule's fix, and with `--verbose` every one. `-o json` gives
`{{"findings": [...]}}`, each with `rule`, `severity`, `object`, `message`, `why`, `fix`, `file` and `line`;
the last two are null for a cluster's objects. For files it also has `read`, `skipped` and `errors`.
`-o sarif` gives SARIF 2.1.0.

## Silencing a rule

`--ignore no-spread,long-job` silences rules everywhere. To silence them for one object, annotate it, its pod
template or its Namespace. `all` stands for every rule.

```yaml
metadata:
  annotations:
    {IGNORE}: single-replica, no-pdb
```

In Terraform, put `# {IGNORE}: desired-size-not-ignored` inside the block or directly above it.

## Writing the fixes

`--emit-fixes DIR` writes the missing PodDisruptionBudgets to `DIR/pdbs`, a patch for each other finding that has
one to `DIR/patches`, and a kustomize component that lists them. Add `components: [DIR]` to your kustomization, or
run `kubectl apply -f DIR/pdbs` and `kubectl patch -f FILE --patch-file FILE`. Fixes that take knowledge of the
application, such as a second replica or a memory limit, are listed but commented out. If a file in `DIR` would
change, nothing is written."""


def rules_page() -> str:
    return "\n\n".join([_INTRODUCTION, *_sections()]) + "\n"


def _sections() -> Iterator[str]:
    yield "## Rules"
    rows = [
        f"| [`{each.name}`](#{each.name}) | {each.severity} | {each.summary} |"
        for rules in AREAS.values()
        for each in rules
    ]
    yield "\n".join(["| Rule | At most | Finds that |", "|---|---|---|", *rows])
    for area, rules in AREAS.items():
        yield f"## {area}"
        for each in rules:
            yield f"### {each.name}"
            yield f"{each.summary}. {each.why}"
            yield f"**Fix:** {each.remedy}"
            if each.details:
                yield each.details
