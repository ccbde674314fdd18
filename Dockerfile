FROM golang:1.26.8 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o /leasesoak ./cmd/leasesoak

# Not a bare image: child processes are watched through sh, and health checks use nc.
FROM alpine:3.22.1
RUN adduser -D -h /data leasesoak
COPY --from=build /leasesoak /usr/local/bin/leasesoak
USER leasesoak
WORKDIR /data
ENTRYPOINT ["leasesoak"]
