#!/usr/bin/env bash
# Builds the archives, the Debian packages and their checksums into dist/.
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

version=${1:-$(git describe --tags --match 'v[0-9]*' 2>/dev/null || git log -1 --format='0.0.0~%cd.%h' --date=format:%Y%m%d)}
version=${version#v}
# Files carry the commit's time, so that a rebuild gives the same checksums.
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
rm -rf dist
mkdir dist

copy_manual() {
  mkdir -p "$1/deploy"
  cp -R README.md CHANGELOG.md CONTRIBUTING.md docs examples "$1"
  cp -R deploy/{Dockerfile,compose,debian,grafana,kubernetes,prometheus} "$1/deploy"
}

package_for_debian() {
  local binary=$1 arch=$2 root="$work/deb-$2"
  install -D -m 755 "$binary" "$root/usr/bin/cohort"
  install -D -m 644 deploy/debian/cohort.service "$root/lib/systemd/system/cohort.service"
  install -D -m 600 deploy/debian/environment "$root/etc/cohort/environment"
  install -D -m 755 -t "$root/DEBIAN" deploy/debian/{postinst,prerm,postrm}
  copy_manual "$root/usr/share/doc/cohort"
  mkdir -p "$root/usr/share/bash-completion/completions"
  go run ./cmd/cohort completion bash >"$root/usr/share/bash-completion/completions/cohort"
  echo /etc/cohort/environment >"$root/DEBIAN/conffiles"
  sed "s/@VERSION@/$version/; s/@ARCH@/$arch/" deploy/debian/control >"$root/DEBIAN/control"
  dpkg-deb --root-owner-group -Zgzip --build "$root" "dist/cohort_${version}_$arch.deb" >/dev/null
}

for target in ${TARGETS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}; do
  os=${target%/*} arch=${target#*/}
  name="cohort_${version}_${os}_$arch"
  copy_manual "$work/$name"
  CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath -ldflags "-s -w -X main.version=$version" -o "$work/$name/cohort" ./cmd/cohort
  tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -cf - "$name" | gzip -n >"dist/$name.tar.gz"
  if [ "$os" = linux ]; then
    package_for_debian "$work/$name/cohort" "$arch"
  fi
done
(cd dist && sha256sum cohort_* | tee SHA256SUMS)
