FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
# The version is that of web/package.json, as in a release.
RUN version=$(sed -n 's/^  "version": "\(.*\)",.*/\1/p' web/package.json) && CGO_ENABLED=0 go build -trimpath -ldflags="-s -X github.com/sluice/sluice/gateway.version=$version" -o /sluice ./cmd/sluice
RUN mkdir /state

FROM scratch
# For jwks-url and rediss://.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /sluice /sluice
# A new volume takes its owner from this folder.
COPY --from=build --chown=65532:65532 /state /state
USER 65532:65532
ENV SLUICE_LISTEN=:8080
ENV SLUICE_STATE_DIR=/state
VOLUME /state
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s CMD ["/sluice", "health"]
ENTRYPOINT ["/sluice"]
CMD ["serve"]
