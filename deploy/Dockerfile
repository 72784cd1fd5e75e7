# From the repository's root:
#   docker build -f deploy/Dockerfile -t sluice:cpu .
#   docker build -f deploy/Dockerfile -t sluice:cuda --target cuda .

# Only the toolkit's folder is used, so both images are built by, and run on, the same Debian.
FROM docker.io/nvidia/cuda:13.0.1-devel-ubuntu22.04 AS toolkit

FROM docker.io/library/debian:12-slim AS build
WORKDIR /src
COPY tools/install_packages.sh tools/
RUN tools/install_packages.sh build package
COPY . .
RUN make package

FROM build AS build-cuda
RUN --mount=from=toolkit,source=/usr/local/cuda-13.0,target=/usr/local/cuda \
    make package \
    && install -D -m 644 -t /runtime /usr/local/cuda/lib64/libcublasLt.so.13

FROM docker.io/library/debian:12-slim AS runtime
ARG DEBIAN_FRONTEND=noninteractive
# The package names the libraries that the binary needs.
RUN --mount=from=build,source=/src/build/release,target=/packages \
    apt-get update \
    && apt-get install -y --no-install-recommends /packages/sluice_*.deb \
    && apt-get clean \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /cache --shell /usr/sbin/nologin --no-log-init sluice \
    && install -d -o sluice -g sluice /cache
ENV HF_HOME=/cache SLUICE_HOST=0.0.0.0
VOLUME /cache
EXPOSE 8000
# A first start downloads the model. The check follows a --port in the container's arguments.
HEALTHCHECK --interval=10s --timeout=5s --start-period=30m \
    CMD ["sh", "-c", "sluice health $(tr '\\0' = </proc/1/cmdline | grep -oE -e '--port=[0-9]+')"]
ENTRYPOINT ["sluice", "serve"]

FROM runtime AS cuda
COPY --from=build-cuda /runtime/ /usr/local/lib/
RUN --mount=from=build-cuda,source=/src/build/release,target=/packages \
    dpkg --install /packages/sluice-cuda_*.deb && ldconfig
# The container runtime brings the driver. Without one, this image fails and does not take the CPU.
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    CUDA_CACHE_PATH=/cache/cuda SLUICE_DEVICE=cuda
USER 10001:10001

FROM runtime AS cpu
USER 10001:10001
