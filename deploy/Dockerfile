# From the repository's root: docker build -f deploy/Dockerfile -t cohort:dev .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=dev
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/cohort ./cmd/cohort \
 && mkdir /out/empty

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/cohort /usr/bin/cohort
# A new volume takes its owner from the image.
COPY --from=build --chown=65532:65532 /out/empty /var/lib/cohort
COPY --from=build --chown=65532:65532 /out/empty /tmp
USER 65532:65532
ENV PATH=/usr/bin COHORT_CONFIG=/etc/cohort/bridge.yaml COHORT_DATA_DIR=/var/lib/cohort
VOLUME /var/lib/cohort
EXPOSE 8080 8081 8082 8083
HEALTHCHECK --interval=5s --timeout=3s CMD ["cohort", "probe", "--check"]
ENTRYPOINT ["cohort"]
CMD ["run"]
