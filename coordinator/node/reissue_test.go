package node

import (
	"strings"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/coordinator/store"
	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
)

func TestReissue(t *testing.T) {
	expires := time.Now().Add(time.Hour).Truncate(time.Millisecond)
	stored := dataplane.AppendMessage(nil, &dataplane.Message{Expires: expires, Processed: true})
	unrouted, routed := store.Entry{Message: stored}, store.Entry{RouteID: "r", BindingID: "b", Message: stored}
	if _, err := reissue(unrouted, wire.Redrive{}, new(config.Config)); err == nil || !strings.Contains(err.Error(), "no route took") {
		t.Errorf("got %v", err)
	}
	for _, c := range []struct {
		entry          store.Entry
		request        wire.Redrive
		route, binding string
		processed      bool
	}{
		{routed, wire.Redrive{}, "r", "b", true},
		{routed, wire.Redrive{RouteID: "r"}, "r", "b", true},
		{routed, wire.Redrive{BindingID: "c"}, "r", "c", true},
		{routed, wire.Redrive{RouteID: "s"}, "s", "", false},
		{unrouted, wire.Redrive{RouteID: "s", BindingID: "c"}, "s", "c", false},
	} {
		i, err := reissue(c.entry, c.request, new(config.Config))
		if err != nil || i.RouteID != c.route || i.BindingID != c.binding || i.Message.Processed != c.processed || !i.Message.Expires.Equal(expires) {
			t.Errorf("%+v gave %+v, %v", c.request, i, err)
		}
	}
}
