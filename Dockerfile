FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock build.rs ./
COPY proto proto
COPY src src
RUN cargo build --release --locked

FROM debian:bookworm-slim
# Envoys verify upstreams against these roots.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/target/release/fleetgate /usr/local/bin/fleetgate
RUN install --directory --owner=65532 --mode=700 /var/lib/fleetgate
ENV XDG_STATE_HOME=/var/lib
USER 65532:65532
EXPOSE 18000 18001
ENTRYPOINT ["fleetgate"]
