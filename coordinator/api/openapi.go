package api

import (
	_ "embed"
	"io"
	"net/http"
)

// OpenAPI describes both listeners.
//
//go:embed openapi.yaml
var OpenAPI string

func openAPIEndpoints() []endpoint {
	return []endpoint{{method: "GET", path: "/openapi.yaml", action: "openapi.read", polled: true,
		handler: func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/yaml")
			_, _ = io.WriteString(w, OpenAPI) // fails only when the client has gone
		},
	}}
}
