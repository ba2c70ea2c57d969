package http

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/cohort-bridge/cohort/dataplane"
)

// envelopeError says what is wrong with a posted body.
type envelopeError string

func (e envelopeError) Error() string { return string(e) }

func malformed(format string, args ...any) error { return envelopeError(fmt.Sprintf(format, args...)) }

// decodeEnvelope reads a posted body. The message shares no memory with it.
func decodeEnvelope(body []byte) (m dataplane.Message, err error) {
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	if !utf8.Valid(body) {
		return m, malformed("the body is not UTF-8: send other bytes in payload_base64")
	}
	var posted struct {
		ID            string          `json:"id"`
		Subject       string          `json:"subject"`
		Payload       json.RawMessage `json:"payload"`
		PayloadBase64 []byte          `json:"payload_base64"`
		Headers       json.RawMessage `json:"headers"`
		ExpiresAt     string          `json:"expires_at"`
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields() // or content under a wrong name would be accepted and lost
	if err := decoder.Decode(&posted); err != nil {
		return m, malformed("the body must be a JSON object of subject, payload, id, headers and expires_at: %.200v", err)
	}
	headers := gjson.ParseBytes(posted.Headers)
	switch {
	case len(bytes.TrimSpace(body[decoder.InputOffset():])) > 0:
		return m, malformed("the body goes on after its JSON object: post one message at a time")
	case posted.Subject == "":
		return m, malformed("subject is required")
	case posted.Payload != nil && posted.PayloadBase64 != nil:
		return m, malformed("send payload or payload_base64, not both")
	case headers.Type != gjson.Null && !headers.IsObject():
		return m, malformed("headers must be an object")
	}
	m = dataplane.Message{ID: posted.ID, Topic: posted.Subject, Subject: posted.Subject, Payload: posted.PayloadBase64}
	if posted.Payload != nil {
		m.Payload, m.ContentType = posted.Payload, jsonType
	}
	if posted.ExpiresAt != "" {
		if m.Expires, err = time.Parse(time.RFC3339, posted.ExpiresAt); err != nil {
			return m, malformed("expires_at must be an RFC 3339 time, such as 2030-01-02T15:04:05Z")
		}
	}
	if headers.IsObject() {
		for name, value := range headers.ForEach { // in order, which a map would lose
			text := value.Raw
			if value.Type == gjson.String {
				text = value.Str
			}
			m.Headers = append(m.Headers, dataplane.Header{Name: name.Str, Value: text})
		}
	}
	return m, nil
}

// appendEvent appends a message as one event. All its text is escaped, so none can end the line.
func appendEvent(b []byte, m *dataplane.Message) []byte {
	id := m.ID
	if id == "" {
		id = rand.Text() // or a client that skips repeated ids would see one event in all
	}
	b = gjson.AppendJSONString(append(b, "event: message\ndata: {\"id\":"...), id)
	b = gjson.AppendJSONString(append(b, `,"subject":`...), m.SubjectOrTopic())
	compacted := bytes.NewBuffer(append(b, `,"payload":`...))
	if utf8.Valid(m.Payload) && json.Compact(compacted, m.Payload) == nil {
		b = compacted.Bytes()
	} else {
		b = append(base64.StdEncoding.AppendEncode(append(b, `,"payload_base64":"`...), m.Payload), '"')
	}
	b = append(b, `,"headers":{`...)
	for i, h := range m.Headers {
		if i > 0 {
			b = append(b, ',')
		}
		b = gjson.AppendJSONString(append(gjson.AppendJSONString(b, h.Name), ':'), h.Value)
	}
	return append(b, "}}\n\n"...)
}
