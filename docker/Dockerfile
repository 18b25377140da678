# From the project's root:  docker build -f docker/Dockerfile -t lockgate .
# Debian 13, because its libpg_query reads PostgreSQL 17's grammar.
FROM debian:13-slim AS build
WORKDIR /source
COPY scripts/packages scripts/packages.txt scripts/
RUN scripts/packages install build deb
COPY . .
RUN make deb

FROM debian:13-slim
COPY --from=build /source/lockgate_*.deb /tmp/
# A fixed number, so that a volume can be given to it and Kubernetes can tell that it is not root.
RUN groupadd --gid 10001 lockgate \
    && useradd --uid 10001 --gid 10001 --home-dir /nonexistent --shell /usr/sbin/nologin lockgate \
    && install -d -o lockgate -g lockgate /run/lockgate \
    && apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends /tmp/lockgate_*.deb ca-certificates \
    && rm -rf /tmp/lockgate_*.deb /var/lib/apt/lists/* /var/cache/apt/archives/*.deb /var/cache/apt/*.bin
COPY docker/health-check /usr/local/bin/lockgate-health-check
COPY docker/entrypoint /usr/local/bin/lockgate-entrypoint

USER 10001:10001
# LOCKGATE_UPSTREAM is yours to set. Audit records go to standard output, unless LOCKGATE_AUDIT_LOG names a file.
ENV LOCKGATE_LISTEN=*:6543 LOCKGATE_METRICS_LISTEN=*:9543
EXPOSE 6543 9543
HEALTHCHECK --interval=10s --timeout=3s CMD ["lockgate-health-check"]
ENTRYPOINT ["lockgate-entrypoint"]
CMD ["serve"]
