#!/usr/bin/env bash
# Usage: package-chart.sh VERSION IMAGE
# Writes the chart to dist/, with that image as its default. VERSION is a tag such as v1.2.3.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
version=$1
image=$2
[[ $image =~ ^([^@]+):([^:/]+)$ ]] || { echo "IMAGE is '$image', not repository:tag" >&2; exit 2; }
repository=${BASH_REMATCH[1]}
tag=${BASH_REMATCH[2]}

copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -R charts/berth "$copy"
sed "s|^  repository: berth$|  repository: $repository|" charts/berth/values.yaml >"$copy/berth/values.yaml"
helm package "$copy/berth" --version "${version#v}" --app-version "$tag" --destination dist
