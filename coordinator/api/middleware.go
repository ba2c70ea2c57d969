package api

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"net/http"
	"regexp"

	"github.com/rs/cors"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

var (
	// callersID is what a caller's own id must look like to be repeated in replies and logs.
	callersID   = regexp.MustCompile(`^[\w.:-]{1,128}$`)
	traceParent = regexp.MustCompile(`^[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}`)
)

// withHeaders sets what every reply carries.
func withHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Cache-Control", "no-store")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("X-Frame-Options", "DENY")
		traceID := callersID.FindString(r.Header.Get(wire.TraceHeader))
		if parent := traceParent.FindStringSubmatch(r.Header.Get("Traceparent")); parent != nil {
			traceID = parent[1]
		}
		header.Set(wire.CorrelationHeader, cmp.Or(callersID.FindString(r.Header.Get(wire.CorrelationHeader)), randomHex(16)))
		header.Set(wire.TraceHeader, cmp.Or(traceID, randomHex(16)))
		header.Set(wire.SpanHeader, randomHex(8))
		next.ServeHTTP(w, r)
	})
}

func randomHex(bytes int) string {
	id := make([]byte, bytes)
	_, _ = rand.Read(id) // never fails
	return hex.EncodeToString(id)
}

// withCORS lets pages of the allowed origins call. Keys travel in headers, so cookies are not allowed.
func withCORS(allowed func(origin string) bool, next http.Handler) http.Handler {
	if allowed == nil {
		return next
	}
	return cors.New(cors.Options{
		AllowOriginFunc: allowed,
		AllowedMethods:  []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPatch, http.MethodDelete},
		AllowedHeaders: []string{"Authorization", "Content-Type", "If-Match", "Traceparent",
			wire.KeyHeader, wire.IdempotencyHeader, wire.CorrelationHeader, wire.TraceHeader},
		ExposedHeaders: []string{"ETag", "Location", "Retry-After", wire.CorrelationHeader, wire.TraceHeader, wire.SpanHeader},
		MaxAge:         600,
	}).Handler(next)
}

// withJSONMisses gives the mux's own 404 and 405 the body of every other refusal.
func withJSONMisses(mux *http.ServeMux) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, pattern := mux.Handler(r); pattern == "" {
			w = missWriter{w}
		}
		mux.ServeHTTP(w, r)
	})
}

type missWriter struct{ http.ResponseWriter }

func (m missWriter) WriteHeader(status int) {
	if status == http.StatusMethodNotAllowed {
		refuse(m.ResponseWriter, status, "method not allowed: use %s", m.Header().Get("Allow"))
	} else {
		refuse(m.ResponseWriter, status, "no such endpoint on this listener: %s/openapi.yaml lists them", wire.AdminPath)
	}
}

func (missWriter) Write(text []byte) (int, error) { return len(text), nil }
