# Publishes a tag such as v1.2.3. It needs the variable REGISTRY, as in registry.example/berth-project, and the secrets
# REGISTRY_USERNAME and REGISTRY_PASSWORD. See docs/development.md.
name: release
on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]
permissions:
  contents: write
env:
  VERSION: ${{ github.ref_name }}
  REGISTRY: ${{ vars.REGISTRY }}
  IMAGE: ${{ vars.REGISTRY }}/berth:${{ github.ref_name }}
  PLATFORMS: linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
  REPOSITORY_URL: ${{ github.server_url }}/${{ github.repository }}
jobs:
  release:
    runs-on: ubuntu-latest
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
    - uses: actions/setup-go@v5
      with:
        go-version-file: go.mod
        cache: false
    - uses: azure/setup-helm@v4
      with:
        version: v4.2.0
    - name: Build
      run: |
        : "${REGISTRY:?set the repository variable REGISTRY}"
        make dist chart
    - name: Publish the image and the chart
      env:
        USERNAME: ${{ secrets.REGISTRY_USERNAME }}
        PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
      run: |
        docker login "${REGISTRY%%/*}" --username "$USERNAME" --password-stdin <<<"$PASSWORD"
        helm registry login "${REGISTRY%%/*}" --username "$USERNAME" --password-stdin <<<"$PASSWORD"
        .cache/release push "$IMAGE" manifests >/dev/null
        helm push dist/berth-*.tgz "oci://$REGISTRY/charts"
    - name: Publish the files
      env:
        GH_TOKEN: ${{ github.token }}
      run: >-
        gh release create "$VERSION" --verify-tag --generate-notes
        dist/berth-*.tar.gz dist/berth-*.tgz dist/install.yaml dist/krew.yaml dist/SHA256SUMS
