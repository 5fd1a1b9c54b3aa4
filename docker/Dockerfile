# docker build -f docker/Dockerfile --target cpu  -t sse-ray:0.2.0-cpu  .
# docker build -f docker/Dockerfile --target cuda -t sse-ray:0.2.0-cuda --platform linux/amd64,linux/arm64 .
#
# Both have one base, since Ray needs the same Python on every node. CUDA comes in torch's own wheels.
FROM python:3.11.13-slim-bookworm AS base
# Triton compiles at run time, KubeRay's probes call wget, and the cluster launcher copies with rsync.
# Debian removes superseded package versions, so the base image's tag is the pin.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends g++ rsync wget && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 ray
ENV PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/opt/sse-ray/docker/constraints.txt RAY_USAGE_STATS_ENABLED=0
WORKDIR /opt/sse-ray
COPY docker/constraints.txt docker/
COPY pyproject.toml README.md ./
COPY jobs jobs
COPY sse_ray sse_ray

FROM base AS cpu
RUN pip install --no-cache-dir --no-deps --index-url https://download.pytorch.org/whl/cpu torch==2.13.0 \
    && pip install --no-cache-dir .
USER 1000
WORKDIR /home/ray

FROM base AS cuda
RUN pip install --no-cache-dir . vllm==0.30.0
USER 1000
WORKDIR /home/ray
