package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/cohort-bridge/cohort/coordinator/api/client"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

func newStatusCommand() *cobra.Command {
	var target remote
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show the cohort, its latest rollout, and one member's sessions and routes",
		Example: "  cohort status --addr node-a:8080,node-b:8080",
		Args:    cobra.NoArgs,
	}
	target.attach(cmd, func(admin *client.Admin, _ []string) error {
		status, err := admin.Status(cmd.Context())
		if err != nil {
			return err
		}
		out := plainText{cmd.OutOrStdout()}
		if target.json {
			return printJSON(out, status)
		}
		return printStatus(out, status)
	})
	return cmd
}

func printStatus(out io.Writer, status wire.Status) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(cells ...any) { printRow(table, cells...) }
	health, watch := status.Health, status.Health.ConfigWatch
	note := func(label, value string) {
		if value != "" {
			row(label, value)
		}
	}

	row("Bridge", status.BridgeID)
	row("Members", describeCluster(health.Cluster))
	row("This member", fmt.Sprintf("%s, %s (level %s)", health.Cluster.MemberID, describeReadiness(health), health.Level))
	note("Has adopted", strings.Join(health.Cluster.Adopted, ", "))
	row("Config", fmt.Sprintf("version %d running, version %d confirmed", watch.RunningVersion, status.ConfirmedVersion))
	if r := watch.Rollout; r != nil {
		row("Rollout", fmt.Sprintf("%d by %s: %s", r.Generation, r.PostedBy, describeStep(*r)))
		note("", r.Reason)
		for _, wait := range describeWaits(*r) {
			note("", wait)
		}
	}
	row("Dead letters", status.DeadLetters)
	note("WARNING", health.StorageError)
	note("WARNING", health.DeadLetterError)
	note("WARNING", watch.Reason)
	note("Restart for", strings.Join(watch.RestartRequired, ", "))

	if len(health.Sessions) > 0 {
		row()
		row("SESSION", "STATE", "OWNER", "SUBSCRIBED", "UNSETTLED", "LAST ERROR")
	}
	for _, s := range health.Sessions {
		state := choose(s.Ready, "ready", choose(s.Connected, "SUBSCRIBING", "DOWN"))
		if s.Owner != "" && s.Owner != health.Cluster.MemberID {
			state = "standby"
		}
		owner := choose(s.Exclusive, cmp.Or(s.Owner, "NONE"), "-")
		row(s.SessionID, state, owner, fmt.Sprintf("%d/%d", s.SubscriptionsActive, s.SubscriptionsWanted), s.UnsettledCount, cmp.Or(s.LastError, "-"))
	}
	if len(health.Routes) > 0 {
		row()
		row("ROUTE", "STATE", "RECEIVED", "DELIVERED", "IN FLIGHT", "DEAD", "DROPPED", "LAST ERROR")
	}
	for _, r := range health.Routes {
		state := choose(r.Ready, "ready", choose(r.Standby, "standby", choose(r.RouteDead, "STALLED", "DOWN")))
		row(r.ID, state, r.Received, r.Delivered, r.InFlight, r.DeadLettered, r.Dropped, cmp.Or(r.LastError, "-"))
	}
	return table.Flush()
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

func choose(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}
