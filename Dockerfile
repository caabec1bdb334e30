FROM rust:1-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --features kafka

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl libssl3 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /data infod
COPY --from=build /src/target/release/infod /usr/local/bin/infod
USER 10001
ENV INFOD_LISTEN=0.0.0.0:8080 INFOD_METRICS_LISTEN=127.0.0.1:9090 INFOD_DATA_DIR=/data
VOLUME /data
EXPOSE 8080
# On the metrics port, which has no TLS whatever the other has.
HEALTHCHECK --interval=5s --start-period=60s CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:9090/readyz"]
ENTRYPOINT ["infod"]
CMD ["serve"]
