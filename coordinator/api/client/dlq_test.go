package client_test

import (
	"net/http"
	"testing"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

func TestInjectMovesOnOnlyWhenNothingWasSent(t *testing.T) {
	for name, c := range map[string]struct {
		first   http.HandlerFunc
		movesOn bool
	}{
		"stopped":         {answering(503, `{"error":"stopped","code":"unavailable"}`), true},
		"outcome unknown": {answering(500, `{"error":"no answer","code":"outcome_unknown"}`), false},
		"a proxy gave up": {answering(503, `upstream reset`), false},
		"dies with it":    {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, false},
	} {
		admin := adminOf(t, c.first, answering(200, `{"status":"injected"}`))
		if _, err := admin.Inject(t.Context(), "route", wire.Inject{}); (err == nil) != c.movesOn {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
