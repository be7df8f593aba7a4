# Each stage stands in for an image that cannot be pulled. scripts/images.sh builds them on a Debian from debootstrap.

FROM localhost/debian:bookworm AS rust
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates gcc libc6-dev make
COPY bin /usr/local/bin
COPY lib /usr/local/lib
# Cargo needs the roots that this machine trusts, and they must not end up in the image that is built.
COPY ca-certificates.crt /etc/machine-roots.crt
ENV CARGO_HOME=/usr/local/cargo CARGO_HTTP_CAINFO=/etc/machine-roots.crt PATH=/usr/local/cargo/bin:$PATH

FROM localhost/debian:bookworm AS envoy
COPY envoy /usr/local/bin/
USER 101:101
ENTRYPOINT ["envoy"]

FROM localhost/debian:bookworm AS python
RUN apt-get update && apt-get install --yes --no-install-recommends python3

# A kubelet runs this image to hold the namespaces of each pod.
FROM localhost/debian:bookworm AS pause
RUN apt-get update && apt-get install --yes --no-install-recommends catatonit
ENTRYPOINT ["catatonit", "-P"]

# This is a plain host, on which the tests install the archive.
FROM localhost/debian:bookworm AS systemd
RUN apt-get update && apt-get install --yes --no-install-recommends dbus man-db sudo systemd
CMD ["/lib/systemd/systemd"]

# The last release has no published image. This one has a debug build, with the user and the entrypoint of its Dockerfile.
FROM localhost/debian:bookworm AS released
COPY fleetgate /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["fleetgate"]
