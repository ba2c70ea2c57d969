package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cohort-bridge/cohort/coordinator/api/client"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

func newStatusCommand() *cobra.Command {
	var (
		target remote
		wait   time.Duration
	)
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show the cohort, its latest rollout, and one member's sessions and routes",
		Example: "  cohort status --addr node-a:8080,node-b:8080\n  cohort status --wait 30s",
		Args:    cobra.NoArgs,
	}
	target.attach(cmd, func(admin *client.Admin, _ []string) error {
		var unready error
		if wait > 0 {
			unready = target.awaitRoutes(cmd.Context(), wait)
		}
		status, err := admin.Status(cmd.Context())
		if err != nil {
			return err
		}
		report := callRoll(cmd.Context(), admin, status)
		return errors.Join(unready, printResult(cmd, report, report.print))
	})
	cmd.Flags().DurationVar(&wait, "wait", 0, "first wait this long for a quorum, and for each route to be ready on some member; exit 1 if in vain")
	return cmd
}

// rollCallTimeout keeps a status quick when it is needed most.
const rollCallTimeout = 3 * time.Second

// statusReport adds the members that do not answer, of which one member's status says nothing.
type statusReport struct {
	wire.Status
	// Unreachable is null when that is unknown, and RollCallError then says why.
	Unreachable   []wire.Member `json:"unreachable"`
	RollCallError string        `json:"roll_call_error,omitempty"`
}

func callRoll(ctx context.Context, admin *client.Admin, status wire.Status) statusReport {
	if len(status.Health.Cluster.Members) < 2 {
		return statusReport{Status: status, Unreachable: []wire.Member{}}
	}
	if status.Health.ConfigWatch.RunningVersion == 0 {
		return statusReport{Status: status, RollCallError: "this member is still starting"}
	}
	ctx, cancel := context.WithTimeout(ctx, rollCallTimeout)
	defer cancel()
	roster, err := admin.Members(ctx)
	if err != nil {
		return statusReport{Status: status, RollCallError: err.Error()}
	}
	return statusReport{Status: status, Unreachable: slices.DeleteFunc(roster.Members, func(m wire.Member) bool { return m.Reachable })}
}

func (status statusReport) print(out plainText) error {
	var t table
	health, watch := status.Health, status.Health.ConfigWatch
	note := func(c colour, label, value string) {
		if value != "" {
			t.row(c, label, value)
		}
	}
	redUnless := func(well bool) colour { return choose(well, uncoloured, red) }

	t.row(uncoloured, "Bridge", status.BridgeID)
	t.row(redUnless(health.Cluster.Quorum), "Members", describeCluster(health.Cluster))
	for _, m := range status.Unreachable {
		t.row(red, "", m.ID+" is UNREACHABLE: "+m.Problem)
	}
	if status.RollCallError != "" {
		t.row(red, "", "UNKNOWN which of them answer: "+status.RollCallError)
	}
	t.row(redUnless(health.ReadyForTraffic || health.StandingBy()), "This member",
		fmt.Sprintf("%s, %s (level %s)", health.Cluster.MemberID, describeReadiness(health), health.Level))
	note(uncoloured, "Has adopted", strings.Join(health.Cluster.Adopted, ", "))
	t.row(uncoloured, "Config", fmt.Sprintf("version %d running, version %d confirmed", watch.RunningVersion, status.ConfirmedVersion))
	if r := watch.Rollout; r != nil {
		t.row(colourOf(*r), "Rollout", fmt.Sprintf("%d by %s: %s", r.Generation, r.PostedBy, describeStep(*r)))
		note(colourOf(*r), "", r.Reason)
		for _, wait := range describeWaits(*r) {
			note(colourOf(*r), "", wait)
		}
	}
	t.row(choose(status.DeadLetters > 0, yellow, uncoloured), "Dead letters", status.DeadLetters)
	note(red, "WARNING", health.StorageError)
	note(red, "WARNING", health.DeadLetterError)
	note(red, "WARNING", watch.Reason)
	note(yellow, "Restart for", strings.Join(watch.RestartRequired, ", "))

	if len(health.Sessions) > 0 {
		t.row(uncoloured)
		t.row(bold, "SESSION", "STATE", "OWNER", "SUBSCRIBED", "UNSETTLED", "LAST ERROR")
	}
	for _, s := range health.Sessions {
		standby := s.Owner != "" && s.Owner != health.Cluster.MemberID
		state := choose(standby, "standby", choose(s.Ready, "ready", choose(s.Connected, "SUBSCRIBING", "DOWN")))
		t.row(redUnless(s.Ready || standby), s.SessionID, state, choose(s.Exclusive, cmp.Or(s.Owner, "NONE"), "-"),
			fmt.Sprintf("%d/%d", s.SubscriptionsActive, s.SubscriptionsWanted), s.UnsettledCount, cmp.Or(s.LastError, "-"))
	}
	if len(health.Routes) > 0 {
		t.row(uncoloured)
		t.row(bold, "ROUTE", "STATE", "RECEIVED", "DELIVERED", "IN FLIGHT", "DEAD", "DROPPED", "LAST ERROR")
	}
	for _, r := range health.Routes {
		state := choose(r.Ready, "ready", choose(r.Standby, "standby", choose(r.RouteDead, "STALLED", "DOWN")))
		t.row(redUnless(r.Ready || r.Standby), r.ID, state, r.Received, r.Delivered, r.InFlight, r.DeadLettered, r.Dropped, cmp.Or(r.LastError, "-"))
	}
	return t.print(out)
}

func describeReadiness(health wire.DeepHealth) string {
	return choose(health.ReadyForTraffic, "ready", choose(health.StandingBy(), "standby", "NOT READY"))
}

func describeCluster(cluster wire.Cluster) string {
	var names []string
	for _, member := range cluster.Members {
		names = append(names, member+choose(member == cluster.Coordinator, " (coordinator)", ""))
	}
	return strings.Join(names, ", ") + choose(cluster.Quorum, "", "; NO QUORUM")
}
