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
# The controller never fetches a control plane, so the sandbox's installer stays out.
RUN UV_PROJECT_ENVIRONMENT=${PREFIX} .tools/bin/uv sync --frozen --no-dev --no-editable --no-cache \
    --compile-bytecode --python .tools/bin/python --no-install-package py-rattler ${EXTRAS}

FROM ${BASE}
ARG PREFIX=/opt/moksu
COPY --from=build ${PREFIX} ${PREFIX}
ENV PATH=${PREFIX}/bin:${PATH} PYTHONUNBUFFERED=1
USER 65532:65532
ENTRYPOINT ["moksu"]
