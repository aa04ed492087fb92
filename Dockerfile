# Three images, described in docs/deployment.md:
#
#   docker build -t ortserve:cpu .
#   docker build -t ortserve:cuda --target cuda .
#   docker build -t ortserve:python --target python [--build-arg DEVICE=cuda] .

FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN deploy/image/build.sh /rootfs

FROM python:3.12-slim-bookworm AS tools
COPY deploy/image /src/deploy/image
COPY examples/models/iris /src/examples/models/iris
WORKDIR /src
COPY --from=build /rootfs /rootfs

FROM tools AS server-cpu
RUN deploy/image/library.sh /rootfs cpu

FROM tools AS server-cuda
RUN deploy/image/library.sh /rootfs cuda

# Choosing one of those by a variable in FROM would make buildah skip it.
FROM tools AS server
ARG DEVICE=cpu
RUN deploy/image/library.sh /rootfs "$DEVICE"

FROM server-cpu AS cpu-files
RUN deploy/image/system.sh /rootfs

FROM server-cuda AS cuda-files
RUN deploy/image/nvidia.sh /rootfs

FROM debian:bookworm-slim AS cuda
COPY --from=tools /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=cuda-files /rootfs /
# Some clusters mount the driver under /usr/local/nvidia.
ENV LD_LIBRARY_PATH=/opt/nvidia/lib:/usr/local/nvidia/lib64 NVIDIA_DRIVER_CAPABILITIES=compute,utility
ENV ORTSERVE_HOST=0.0.0.0 HOME=/cache XDG_CACHE_HOME=/cache TMPDIR=/cache
USER 65532:65532
EXPOSE 8080 8081 8082
ENTRYPOINT ["/usr/local/bin/ortserve"]
CMD ["serve"]

FROM python:3.12-slim-bookworm AS python
# An index to take torch from, such as PyTorch's own for its CPU build.
ARG TORCH_INDEX=""
COPY --from=server /rootfs /
RUN --mount=source=deploy/image,target=/image /image/python.sh /
ENV LD_LIBRARY_PATH=/opt/nvidia/lib:/usr/local/nvidia/lib64 NVIDIA_DRIVER_CAPABILITIES=compute,utility
# torch asks for the user's name, which an arbitrary uid lacks.
ENV USER=ortserve
ENV ORTSERVE_HOST=0.0.0.0 HOME=/cache XDG_CACHE_HOME=/cache TMPDIR=/cache
USER 65532:65532
EXPOSE 8080 8081 8082
ENTRYPOINT ["/usr/local/bin/ortserve"]
CMD ["serve"]

FROM scratch AS cpu
COPY --from=cpu-files /rootfs /
ENV ORTSERVE_HOST=0.0.0.0 HOME=/cache XDG_CACHE_HOME=/cache TMPDIR=/cache
USER 65532:65532
EXPOSE 8080 8081 8082
ENTRYPOINT ["/usr/local/bin/ortserve"]
CMD ["serve"]
