# The cuda image is for every node of a cluster that has GPUs, and the smaller cpu image for a cluster that has none.
# docs/cluster.md has the commands that build them. CUDA comes in torch's own wheels.
FROM python:3.11.13-slim-bookworm AS base
# Triton compiles at run time, KubeRay's probes call wget, and the cluster launcher's head reaches its workers with
# ssh and rsync. Without ibverbs, NCCL falls back in silence from InfiniBand to TCP.
# Debian removes superseded package versions, so the base image's tag is the pin.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ ibverbs-providers openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 ray
# Apptainer mounts the user's own home folder, whose Python packages must not take the place of these.
ENV PIP_CONSTRAINT=/opt/sse-ray/docker/constraints.txt PYTHONNOUSERSITE=1 RAY_USAGE_STATS_ENABLED=0
WORKDIR /opt/sse-ray
COPY docker/constraints.txt docker/
COPY tools/check-driver /usr/local/bin/
COPY pyproject.toml README.md ./
COPY jobs jobs
COPY sse_ray sse_ray

FROM base AS cpu
RUN pip install --no-cache-dir --no-deps --index-url https://download.pytorch.org/whl/cpu torch==2.13.0 \
    && pip install --no-cache-dir .
USER 1000
ENV HOME=/home/ray
WORKDIR /home/ray

FROM base AS cuda
RUN pip install --no-cache-dir . vllm==0.30.0
USER 1000
# The cluster launcher mounts its token under the HOME that the image declares, or else under /root.
ENV HOME=/home/ray
WORKDIR /home/ray
