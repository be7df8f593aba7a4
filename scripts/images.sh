# shellcheck shell=bash
# Builds images with podman, which keeps them under .tools/. Source it after tools.sh.
# With STAND_INS=1, each image that would be pulled is made from Debian's packages and this machine's programs instead.

# The arguments are those of `need_rust`.
# These settings also work inside a container or a small virtual machine, which have no systemd and low hard limits.
need_podman() {
  [ "$(id -u)" -eq 0 ] || set -- "$@" newuidmap:uidmap fuse-overlayfs:fuse-overlayfs
  need_rust podman:podman runc:runc micromamba "$@"
  local home=$TOOLS/podman
  mkdir -p "$home"
  export CONTAINERS_CONF=$home/containers.conf CONTAINERS_STORAGE_CONF=$home/storage.conf
  cat >"$CONTAINERS_CONF" <<END
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
[network]
network_backend = "netavark"
END
  cat >"$CONTAINERS_STORAGE_CONF" <<END
[storage]
driver = "overlay"
graphroot = "$home/storage"
runroot = "$home/run"
END
}

# need_image NAME:TAG makes that image available as localhost/NAME:TAG.
need_image() {
  local image=$1 source=pulled
  [ -z "${STAND_INS:-}" ] || source=stand-in
  if ! podman image exists "localhost/$source/$image"; then
    if [ $source = pulled ]; then
      # Unlike Docker, podman assumes no registry.
      podman tag "$(podman pull --quiet "docker.io/$image")" "localhost/$source/$image" ||
        fail "cannot pull $image; without a registry, set STAND_INS=1"
    else
      [ "$(id -u)" -eq 0 ] || fail "the stand-ins are made by debootstrap, which needs root"
      need_packages debootstrap:debootstrap
      echo "Making a stand-in for $image" >&2
      make_stand_in "$image" >"$TOOLS/podman/stand-in.log" 2>&1 || {
        tail "$TOOLS/podman/stand-in.log" >&2
        fail "cannot make a stand-in for $image"
      }
    fi
  fi
  podman tag "localhost/$source/$image" "localhost/$image"
}

podman_build() {
  podman build --layers --isolation chroot --network host --pull-never "$@"
}

# make_stand_in NAME:TAG
make_stand_in() {
  local name=${1%:*} context
  context=$(mktemp -d "$TOOLS/podman/context.XXXXXX")
  if [ "$name" = debian ]; then
    debootstrap --variant=minbase bookworm "$context" && rm "$context"/var/cache/apt/archives/*.deb &&
      tar -C "$context" -c . | podman import --change 'ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin' - "localhost/stand-in/$1"
  else
    need_image debian:bookworm
    case $name in
    rust) tar -C "$(rustc --print sysroot)" -c bin lib | tar -C "$context" -x && cp /etc/ssl/certs/ca-certificates.crt "$context" ;;
    envoyproxy/envoy) cp "$ENVOY" "$context/envoy" ;;
    released) install --strip "$RELEASED" "$context/fleetgate" ;;
    esac &&
      podman_build --file scripts/stand-ins.Dockerfile --target "${name##*/}" --tag "localhost/stand-in/$1" "$context"
  fi
  local status=$?
  rm -rf "$context"
  return $status
}

# build_image NAME:TAG builds the Dockerfile as localhost/NAME:TAG.
build_image() {
  local base
  while read -r base; do
    need_image "$base"
  done < <(awk '$1 == "FROM" && $2 != "scratch" { print $2 }' Dockerfile)
  podman_build --tag "localhost/$1" . >&2
}
