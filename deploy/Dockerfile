# Build from the repository's root, as `make image` does.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
ARG PREFIX=/opt/moksu
# For AKS: --extra=azure
ARG EXTRAS=
WORKDIR /source
RUN python -m venv .tools && .tools/bin/pip install --quiet --no-cache-dir uv
COPY pyproject.toml uv.lock README.md LICENSE ./
COPY src src
# What only the sandbox and the reader of Terraform files need stays out.
# Azure's SDK needs cryptography too.
RUN UV_PROJECT_ENVIRONMENT=${PREFIX} .tools/bin/uv sync --frozen --no-dev --no-editable --no-cache \
    --compile-bytecode --python .tools/bin/python ${EXTRAS} \
    --no-install-package py-rattler \
    --no-install-package python-hcl2 --no-install-package lark --no-install-package regex \
    `test -n "${EXTRAS}" || printf -- '--no-install-package %s ' cryptography cffi pycparser`

FROM ${BASE}
ARG PREFIX=/opt/moksu
COPY --from=build ${PREFIX} ${PREFIX}
ENV PATH=${PREFIX}/bin:${PATH} PYTHONUNBUFFERED=1
USER 65532:65532
ENTRYPOINT ["moksu"]
