package caddymodule

import (
	"cmp"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/certmagic"
	"go.uber.org/zap"
)

// accessLog keeps X-Api-Key out of Caddy's logs. Caddy redacts Authorization but
// not that header, and copies the headers for its logs before any handler runs.
// So for a request that has one, Caddy's line is skipped and written here.
type accessLog struct {
	server *caddyhttp.Server
	// logger is the HTTP app's, so the operator's log rules apply.
	logger *zap.Logger
}

func newAccessLog(ctx caddy.Context) *accessLog {
	server, _ := ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	return &accessLog{server, ctx.Logger(new(caddyhttp.App))}
}

// hidingKey calls serve, and logs the request itself if it has a key to hide.
func (l *accessLog) hidingKey(w http.ResponseWriter, r *http.Request, serve func(http.ResponseWriter) error) error {
	if r.Header[apiKeyHeader] == nil || l.server == nil {
		return serve(w)
	}
	original, _ := r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request)
	logged := r.Clone(r.Context())
	logged.Method, logged.RequestURI = original.Method, original.RequestURI
	logged.Header.Set(apiKeyHeader, "REDACTED")
	request := zap.Object("request", caddyhttp.LoggableHTTPRequest{Request: logged})

	began, recorder := time.Now(), caddyhttp.NewResponseRecorder(w, nil, nil)
	err := serve(recorder)
	status, level := recorder.Status(), zap.InfoLevel
	if err != nil {
		failure, _ := errors.AsType[caddyhttp.HandlerError](err)
		status = cmp.Or(failure.StatusCode, http.StatusInternalServerError)
	}
	if status >= http.StatusInternalServerError {
		level = zap.ErrorLevel
	}
	if err != nil && level == zap.ErrorLevel && l.server.Errors == nil {
		// Caddy would answer so, and log the error with the key.
		l.logger.Named("log.error").Error(err.Error(), request, zap.Int("status", status))
		recorder.WriteHeader(status)
		err = nil
	}

	user, _ := replacer(r).GetString("http.auth.user.id")
	for _, name := range l.loggerNames(r) {
		l.logger.Named("log.access").Named(name).Log(level, "handled request", request,
			zap.Int64("bytes_read", max(r.ContentLength, 0)), zap.String("user_id", user),
			zap.Duration("duration", time.Since(began)), zap.Int("size", recorder.Size()), zap.Int("status", status),
			zap.Object("resp_headers", caddyhttp.LoggableHTTPHeader{Header: recorder.Header()}))
	}
	caddyhttp.SetVar(r.Context(), caddyhttp.LogSkipVar, true)
	return err
}

// loggerNames returns the access logs that the request belongs in.
func (l *accessLog) loggerNames(r *http.Request) []string {
	logs := l.server.Logs
	if skip, _ := caddyhttp.GetVar(r.Context(), caddyhttp.LogSkipVar).(bool); skip || logs == nil {
		return nil
	}
	host := strings.ToLower(hostOf(r.Host))
	if names, ok := logs.LoggerNames[host]; ok {
		return names
	}
	matches := func(pattern string) bool { return certmagic.MatchWildcard(host, pattern) }
	for pattern, names := range logs.LoggerNames {
		if matches(pattern) {
			return names
		}
	}
	if logs.SkipUnmappedHosts || slices.ContainsFunc(logs.SkipHosts, matches) {
		return nil
	}
	return []string{logs.DefaultLoggerName}
}

func hostOf(address string) string {
	if host, _, err := net.SplitHostPort(address); err == nil {
		return host
	}
	return strings.Trim(address, "[]")
}
