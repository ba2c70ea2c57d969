package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxBodyBytes is the limit of a JSON request.
const maxBodyBytes = 1 << 20

// readBody reads at most limit bytes, a whole number of MiB. When it returns
// false it has replied; fix is what it then tells the sender of too much.
func readBody(w http.ResponseWriter, r *http.Request, limit int64, fix string) ([]byte, bool) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		refuse(w, http.StatusRequestEntityTooLarge, "the body is over the limit of %d MiB: %s", limit>>20, fix)
	} else if err != nil {
		refuse(w, http.StatusBadRequest, "read the body: %v", err)
	}
	return body, err == nil
}

// readJSON decodes a body of one JSON object with no unknown field. An empty
// body reads as {}. When it returns false it has replied.
func readJSON[T any](w http.ResponseWriter, r *http.Request) (request T, ok bool) {
	body, ok := readBody(w, r, maxBodyBytes, "send less in each request")
	if !ok {
		return request, false
	}
	body, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), body) // neither decoder fails
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&request)
	mistyped, isMistyped := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case isMistyped && mistyped.Field == "":
		refuse(w, http.StatusBadRequest, "invalid request body: it must be a JSON object")
	case isMistyped:
		kind, _, _ := strings.Cut(mistyped.Value, " ")
		refuse(w, http.StatusBadRequest, "invalid request body: %s cannot be this %s", mistyped.Field, kind)
	case err != nil && !errors.Is(err, io.EOF):
		refuse(w, http.StatusBadRequest, "invalid request body: %s", clip(strings.TrimPrefix(err.Error(), "json: ")))
	case len(bytes.TrimSpace(body[decoder.InputOffset():])) > 0:
		refuse(w, http.StatusBadRequest, "invalid request body: it must be one JSON object, with nothing after it")
	default:
		return request, true
	}
	return request, false
}
