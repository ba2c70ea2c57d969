// Package apitest holds real replies to the OpenAPI document. It is for tests only.
package apitest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"

	"github.com/cohort-bridge/cohort/coordinator/api"
)

// Operation is one documented call.
type Operation struct {
	Method, Path string
	NeedsKey     bool
}

type contract struct {
	routers.Router
	operations []Operation
}

var load = sync.OnceValues(func() (c contract, err error) {
	document, err := openapi3.NewLoader().LoadFromData([]byte(api.OpenAPI))
	if err != nil {
		return c, err
	}
	for path, item := range document.Paths.Map() {
		for method, operation := range item.Operations() {
			c.operations = append(c.operations, Operation{method, path, operation.Security == nil})
			for _, response := range operation.Responses.Map() {
				for _, media := range response.Value.Content {
					forbidUnlisted(media.Schema)
				}
			}
		}
	}
	c.Router, err = legacy.NewRouter(document) // which validates it
	return c, err
})

// forbidUnlisted makes an undocumented field an error. The served document
// allows them, so that a client made from it outlives a new field.
func forbidUnlisted(ref *openapi3.SchemaRef) {
	if ref == nil || ref.Value.AdditionalProperties.Has != nil {
		return
	}
	schema := ref.Value
	if len(schema.Properties) > 0 {
		schema.AdditionalProperties.Has = new(false)
	}
	forbidUnlisted(schema.Items)
	for _, property := range schema.Properties {
		forbidUnlisted(property)
	}
	for _, alternative := range schema.OneOf {
		forbidUnlisted(alternative)
	}
}

func loaded(t testing.TB) contract {
	t.Helper()
	c, err := load()
	if err != nil {
		t.Fatalf("coordinator/api/openapi.yaml: %v", err)
	}
	return c
}

// Operations lists what the document describes.
func Operations(t testing.TB) []Operation { return loaded(t).operations }

// Transport fails the test for each reply through next whose status, headers or
// fields the document does not describe.
func Transport(t testing.TB, next http.RoundTripper) http.RoundTripper {
	return checker{t, loaded(t), next}
}

type checker struct {
	t        testing.TB
	contract contract
	next     http.RoundTripper
}

func (c checker) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := c.next.RoundTrip(req)
	if err != nil || req.Method == http.MethodHead || req.Method == http.MethodOptions {
		return resp, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, err
	}
	resp.Body = io.NopCloser(bytes.NewReader(body))
	if err := c.check(req, resp, body); err != nil {
		c.t.Errorf("coordinator/api/openapi.yaml does not describe this reply to %s %s: %d %.2000s\n%.600v", req.Method, req.URL.Path, resp.StatusCode, body, err)
	}
	return resp, nil
}

func (c checker) check(req *http.Request, resp *http.Response, body []byte) error {
	// Routed by the escaped path, as the server does, so that an id may hold a slash.
	escaped := req.Clone(context.Background())
	escaped.URL.Path, escaped.URL.RawPath = req.URL.EscapedPath(), ""
	route, params, err := c.contract.FindRoute(escaped)
	if err != nil {
		if resp.StatusCode == http.StatusNotFound || resp.StatusCode == http.StatusMethodNotAllowed {
			return nil
		}
		return fmt.Errorf("find the path: %w", err)
	}
	input := &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{Request: req, Route: route, PathParams: params},
		Status:                 resp.StatusCode, Header: resp.Header, Options: &openapi3filter.Options{IncludeResponseStatus: true},
	}
	return openapi3filter.ValidateResponse(escaped.Context(), input.SetBodyBytes(body))
}
