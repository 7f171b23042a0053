# Publishes the image for amd64 and arm64 with its SBOM, and the chart, all signed with this workflow's identity.
# A maintainer starts it by hand. It has been linted, and has never run.
name: Release

on:
  workflow_dispatch:
    inputs:
      registry:
        description: The host of the registry
        required: true
      path:
        description: The image goes to PATH/moksu, and the chart to PATH/charts/moksu
        required: true

permissions:
  contents: read

concurrency: release

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: make test

  publish:
    needs: test
    runs-on: ubuntu-latest
    permissions:
      contents: read
      id-token: write # to sign without a key
      packages: write
    env:
      IMAGE: ${{ inputs.registry }}/${{ inputs.path }}/moksu
      CHARTS: ${{ inputs.registry }}/${{ inputs.path }}/charts
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: sigstore/cosign-installer@v3
      - uses: azure/setup-helm@v4

      # Give another registry these two secrets. GitHub's own takes the workflow's token.
      - uses: docker/login-action@v3
        with:
          registry: ${{ inputs.registry }}
          username: ${{ secrets.REGISTRY_USERNAME || github.actor }}
          password: ${{ secrets.REGISTRY_PASSWORD || github.token }}

      - name: Read the version
        run: echo "VERSION=$(yq .appVersion deploy/chart/Chart.yaml)" >> "$GITHUB_ENV"

      - name: Build and push the image, with an SBOM for each architecture
        id: image
        uses: docker/build-push-action@v6
        with:
          context: .
          file: deploy/Dockerfile
          platforms: linux/amd64,linux/arm64
          tags: ${{ env.IMAGE }}:${{ env.VERSION }}
          push: true
          sbom: true
          provenance: mode=max

      - name: Sign the image, and publish a signed chart that is pinned to it
        env:
          DIGEST: ${{ steps.image.outputs.digest }}
        run: |
          set -o pipefail
          cosign sign --yes --recursive "$IMAGE@$DIGEST"
          yq --inplace '.controller.image.repository = strenv(IMAGE) | .controller.image.digest = strenv(DIGEST)' \
            deploy/chart/values.yaml
          helm package deploy/chart --destination dist
          helm push dist/moksu-*.tgz "oci://$CHARTS" 2>&1 | tee pushed.txt
          cosign sign --yes "$CHARTS/moksu@$(awk '/^Digest:/ {print $2}' pushed.txt)"
