package api

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/cohort-bridge/cohort/coordinator/api/console"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

// endpoint is one call of the admin API. It needs a key, is audited, and must
// be described in openapi.yaml.
type endpoint struct {
	// path follows wire.AdminPath. The value of its wildcard is the audit log's resource id.
	method, path string
	// action names the call in the audit log. Its first word is the resource type.
	action  string
	handler http.HandlerFunc
	// scope is ScopeAdmin unless set.
	scope Scope
	// polled marks a read that programs repeat and that shows no config or
	// payload. Its successes are audited only at the debug level.
	polled bool
	// readsQuery marks a write that takes parameters, and bodiless one that takes no body.
	readsQuery, bodiless bool
}

// strictly refuses what a write would not read: a filter or a dry_run that was
// ignored would change more than the caller meant.
func (e endpoint) strictly(w http.ResponseWriter, r *http.Request) {
	if e.method != http.MethodGet && !e.readsQuery && r.URL.RawQuery != "" {
		refuse(w, http.StatusBadRequest, "this call takes no parameters in its URL, so nothing was done")
		return
	}
	if e.bodiless {
		if _, ok := readJSON[struct{}](w, r); !ok {
			return
		}
	}
	e.handler(w, r)
}

func (a admin) endpoints() []endpoint {
	return slices.Concat(
		openAPIEndpoints(),
		a.configEndpoints(),
		a.rolloutEndpoints(),
		a.transactionEndpoints(),
		a.bridgeEndpoints(),
		a.dlqEndpoints(),
		a.memberEndpoints(),
		a.cohortEndpoints(),
	)
}

// NewAdminServer returns the server of the admin listener.
func NewAdminServer(opts Options) *http.Server {
	a := admin{opts}
	guard := newGuard("cohort-admin", opts)
	mux := http.NewServeMux()
	for _, e := range a.endpoints() {
		mux.Handle(e.method+" "+wire.AdminPath+e.path, guard.require(cmp.Or(e.scope, ScopeAdmin), a.audited(e)))
	}
	console.Register(mux)
	return newServer(mux, opts)
}
