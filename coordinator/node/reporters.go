package node

import (
	"context"
	"encoding/json"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/coordinator/peer"
)

// The reply is a wire.MemberReport as JSON, so that it arrives just as that member's own API would show it.
const callReport peer.Method[struct{}, []byte] = "report"

// reporters implements api.Reporters over the peer port.
type reporters struct {
	member   *coordinator.Member
	endpoint *peer.Endpoint
}

func (n *Node) openReporters(network peer.Network) (reporters, error) {
	endpoint, err := peer.NewEndpoint(network, "report")
	if err != nil {
		return reporters{}, err
	}
	callReport.Handle(endpoint, func(context.Context, string, struct{}) ([]byte, error) {
		return json.Marshal(observer{n}.Observe().Report())
	})
	n.onStop("stop reporting to other members", func() error { endpoint.Close(); return nil })
	return reporters{n.member, endpoint}, nil
}

func (r reporters) Report(ctx context.Context, member string) (report wire.MemberReport) {
	encoded, err := callReport.Call(ctx, r.endpoint, member, struct{}{})
	if err == nil {
		err = json.Unmarshal(encoded, &report)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		report = wire.MemberReport{ID: member, Problem: "it did not answer in time"}
	case err != nil:
		report = wire.MemberReport{ID: member, Problem: err.Error()}
	}
	report.Address = r.member.Address(member)
	return report
}
