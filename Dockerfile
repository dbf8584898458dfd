# One image for the Ray head, its workers and the MLflow server. See docs/kubernetes.md.
#   docker build -t seedrace:0.1.0 .
#   docker build -t seedrace:0.1.0-isaac --build-arg EXTRA=isaac .
# There is no CUDA base image: torch's wheels carry the CUDA libraries, and the node lends its driver.
ARG BASE=python:3.12-slim-bookworm

FROM $BASE AS dependencies
RUN pip install --no-cache-dir uv==0.13.15
# Compiled now, since the image's user cannot write bytecode and every Ray worker imports afresh.
ENV UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy UV_PYTHON_DOWNLOADS=never VIRTUAL_ENV=/opt/venv
WORKDIR /src
COPY pyproject.toml constraints.txt ./
ARG EXTRA=
RUN --mount=type=cache,target=/root/.cache/uv \
    python -m venv --without-pip /opt/venv \
    && uv pip install -r pyproject.toml -c constraints.txt \
        --extra humanoid --extra postgres --extra video ${EXTRA:+--extra "$EXTRA"}

# A layer of its own, so that a change to the code leaves the gigabytes above as they are.
# No cache: uv would not notice that change.
FROM dependencies AS package
COPY README.md ./
COPY platform platform
COPY tune_configs tune_configs
RUN uv pip install --no-cache --no-deps --prefix /package .

FROM $BASE
# g++ for torch.compile, and wget for the probes of some KubeRay modes.
# Cameras and videos are drawn on a GPU through libegl1, and without one through libosmesa6.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ libegl1 libosmesa6 wget \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 1000 --user-group --create-home seedrace
COPY --from=dependencies /opt/venv /opt/venv
COPY --from=package /package /opt/venv

# Some clusters, such as GKE, mount the driver at /usr/local/nvidia and leave finding it to the image.
# GitPython, which rsl_rl imports, otherwise insists on a git program.
ENV HOME=/home/seedrace \
    PATH=/opt/venv/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,graphics,utility \
    GIT_PYTHON_REFRESH=quiet
# A number, so that Kubernetes can tell that it is not root.
USER 1000:1000
WORKDIR /home/seedrace

# No telemetry. Even with statistics off, a Ray head reports that they are off,
# and asks three clouds' metadata services where it is unless it finds this file.
ENV RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=disabled:// \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI= \
    ORT_DISABLE_TELEMETRY=1 \
    DO_NOT_TRACK=1
RUN echo '{}' > ray_bootstrap_config.yaml

CMD ["seedrace", "--help"]
