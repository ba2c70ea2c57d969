// Package api serves a member's admin and monitor HTTP APIs.
package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

// maxWait is the longest that a request may ask to be held.
const maxWait = 5 * time.Minute

// newServer bounds what a slow or idle client can hold.
func newServer(mux *http.ServeMux, opts Options) *http.Server {
	return &http.Server{
		Handler:           withHeaders(withCORS(opts.AllowsOrigin, withJSONMisses(mux))),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		WriteTimeout:      maxWait + time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          log.New(serverLog{opts.Logger}, "", 0),
	}
}

// serverLog takes what an http.Server has to say.
type serverLog struct{ logger *slog.Logger }

func (s serverLog) Write(line []byte) (int, error) {
	level, text := slog.LevelWarn, strings.TrimSpace(string(line))
	if strings.HasPrefix(text, "http: TLS handshake error") {
		level = slog.LevelDebug // every TCP health check causes one
	}
	s.logger.Log(context.Background(), level, text)
	return len(line), nil
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only when the client has gone
}

func refuse(w http.ResponseWriter, status int, format string, args ...any) {
	reply(w, status, wire.Error{Message: fmt.Sprintf(format, args...)})
}

var statusOf = map[wire.Code]int{
	wire.CodeInvalid:             http.StatusUnprocessableEntity,
	wire.CodeBusy:                http.StatusConflict,
	wire.CodeStale:               http.StatusConflict,
	wire.CodeReplacementRequired: http.StatusConflict,
	wire.CodeRoster:              http.StatusConflict,
	wire.CodeFinal:               http.StatusConflict,
	wire.CodeNotFound:            http.StatusNotFound,
	wire.CodeMalformed:           http.StatusBadRequest,
	wire.CodeNotDelivered:        http.StatusUnprocessableEntity,
	wire.CodeOutcomeUnknown:      http.StatusInternalServerError,
	wire.CodeUnavailable:         http.StatusServiceUnavailable,
	wire.CodeNoQuorum:            http.StatusServiceUnavailable,
}

// answer replies with body, or with err if there is one.
func answer(w http.ResponseWriter, status int, body any, err error) {
	refusal, refused := errors.AsType[*wire.Error](err)
	switch {
	case err == nil:
		reply(w, status, body)
	case refused && statusOf[refusal.Code] != 0:
		reply(w, statusOf[refusal.Code], refusal)
	default:
		refuse(w, http.StatusInternalServerError, "%v", err)
	}
}

// list makes an empty list read as [] in JSON, and not as null.
func list[T any](items []T) []T {
	return append([]T{}, items...)
}

func convert[From, To any](items []From, each func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = each(item)
	}
	return converted
}
