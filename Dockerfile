FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /sluice ./cmd/sluice

FROM scratch
# For jwks-url and rediss://.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /sluice /sluice
USER 65532:65532
ENV SLUICE_LISTEN=:8080
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s CMD ["/sluice", "health"]
ENTRYPOINT ["/sluice"]
CMD ["serve"]
