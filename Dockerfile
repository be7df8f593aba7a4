FROM rust:1.95-bookworm AS build
# This tool records the crates in the binary, where image scanners and the SBOM find them.
RUN cargo install --locked cargo-auditable@0.7.7
WORKDIR /src
COPY Cargo.toml Cargo.lock build.rs ./
COPY proto proto
COPY src src
# The caches keep the compiled dependencies from one build to the next. Copied files keep their dates, so without
# `touch`, Cargo could take its last build of fleetgate for current.
RUN --mount=type=cache,id=fleetgate-registry,target=/usr/local/cargo/registry \
    --mount=type=cache,id=fleetgate-target,target=/src/target,sharing=locked \
    touch build.rs src/lib.rs src/main.rs && cargo auditable build --release --locked && cp target/release/fleetgate .
COPY LICENSE scripts/image-root ./
RUN --mount=type=cache,id=fleetgate-registry,target=/usr/local/cargo/registry \
    ./image-root fleetgate /image && install --directory --mode=700 /state/fleetgate

FROM scratch
COPY --from=build /image/ /
COPY --from=build --chown=65532:65532 /state/ /var/lib/
LABEL org.opencontainers.image.title=fleetgate org.opencontainers.image.licenses=Apache-2.0
ENV PATH=/usr/local/bin XDG_STATE_HOME=/var/lib
USER 65532:65532
EXPOSE 18000 18001
ENTRYPOINT ["fleetgate"]
