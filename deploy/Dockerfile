# From the repository's root: docker build -f deploy/Dockerfile [--build-arg DEVICE=cuda] .
ARG DEVICE=cpu

FROM python:3.15-slim-trixie AS base
# `localizer-bot restore` needs pg_restore to read a pg_dump archive.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git postgresql-client tini \
    && rm -rf /var/lib/apt/lists/*

FROM base AS cpu
ENV TORCH_INDEX_URL=https://download.pytorch.org/whl/cpu

# PyPI's torch brings CUDA's libraries, and the host brings the driver.
FROM base AS cuda
# Triton, which torch uses for some kernels, compiles a launcher at run time.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*

FROM ${DEVICE}
RUN --mount=type=bind,target=/source --mount=type=cache,target=/root/.cache/pip \
    /source/deploy/install /opt/localizer \
    && useradd --uid 10001 --user-group --home-dir /data --no-create-home localizer \
    && install -d -m 700 -o localizer -g localizer /data

ENV PATH=/opt/localizer/bin:$PATH \
    LOCALIZER_HOME=/data/localizer \
    HF_HOME=/data/models
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=30s --timeout=10s --start-period=2m \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
# The init reaps the git processes of a worker that died.
ENTRYPOINT ["tini", "--", "localizer-bot"]
CMD ["serve", "--host", "0.0.0.0"]
