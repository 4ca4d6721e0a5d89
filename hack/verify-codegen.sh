#!/usr/bin/env bash
# Fails if the generated files differ from what hack/update-codegen.sh writes. Changes nothing.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

export BERTH_CACHE=${BERTH_CACHE:-$PWD/.cache}
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -R go.mod go.sum charts hack internal pkg manifests "$copy"
"$copy/hack/update-codegen.sh"

for dir in pkg manifests charts; do
  if ! diff -ru "$dir" "$copy/$dir"; then
    echo "Generated files are out of date: run make generate." >&2
    exit 1
  fi
done
echo "Generated files are up to date."
