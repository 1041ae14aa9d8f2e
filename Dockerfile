ARG CADDY_VERSION=2.11.9

FROM caddy:${CADDY_VERSION}-builder AS builder
# The image's Go may be older than the one that go.mod asks for.
ENV GOTOOLCHAIN=auto
COPY . /src
# The image sets CADDY_VERSION for xcaddy, to its own version.
RUN xcaddy build --output /usr/bin/caddy \
	--with github.com/caddyresponsesgateway/caddy-responses-gateway@v0.0.0=/src

FROM caddy:${CADDY_VERSION}
COPY --from=builder /usr/bin/caddy /usr/bin/caddy
