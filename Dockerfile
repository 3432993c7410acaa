FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN make tuned && target/tuned/agentrouter plugin precompile

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --create-home --home-dir /var/lib/agentrouter agentrouter
COPY --from=build /source/target/tuned/agentrouter /usr/local/bin/
COPY --from=build /source/target/tuned/agentrouter-compiled /usr/local/bin/agentrouter-compiled
USER agentrouter
# Makes /var/lib/agentrouter the default `server.data_dir`.
ENV XDG_STATE_HOME=/var/lib
VOLUME /var/lib/agentrouter
EXPOSE 8000 9700
ENTRYPOINT ["agentrouter"]
CMD ["--config", "/etc/agentrouter/config.toml"]
