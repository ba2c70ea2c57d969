package main

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/spf13/cobra"

	"github.com/cohort-bridge/cohort/coordinator/api/client"
	"github.com/cohort-bridge/cohort/coordinator/api/sidecar"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

// probe holds the flags of the command.
type probe struct {
	addr, memberID, listen string
	level                  levelFlag
	trust                  trust
}

func newProbeCommand() *cobra.Command {
	p := probe{level: levelFlag(wire.LevelLive)}
	cmd := &cobra.Command{
		Use:   "probe (--check | --listen ADDRESS)",
		Short: "Check a member's health, once or as a sidecar",
		Long: `Check a member's health through its monitor listener. It needs no key and no shell.

--check exits with 0 if the member has reached --level, and otherwise with 1.
--listen serves /startup, /live and /ready on loopback from a sample taken each
second, so a member that is frozen gets a quick 503.`,
		Example: `  cohort probe --check
  cohort probe --check --level connected --member-id a
  cohort probe --listen 127.0.0.1:18181`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return p.run(cmd) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&p.addr, "monitor-addr", "127.0.0.1:8081", "the member's monitor `address`, or its https:// URL")
	flags.StringVar(&p.memberID, "member-id", "", "fail unless the member has this `id`")
	p.trust.addFlags(flags)
	bindEnvironment(flags)
	flags.Bool("check", false, "check once")
	flags.Var(&p.level, "level", fmt.Sprintf("the level that --check needs: one of %v", wire.Levels()))
	flags.StringVar(&p.listen, "listen", "", "serve probes at this loopback `address`")
	addJSONFlag(cmd)
	completeFlag(cmd, "level", oneOf(wire.Levels()...))
	cmd.MarkFlagsMutuallyExclusive("json", "listen")
	cmd.MarkFlagsOneRequired("check", "listen")
	cmd.MarkFlagsMutuallyExclusive("check", "listen")
	cmd.MarkFlagsMutuallyExclusive("level", "listen")
	return cmd
}

func (p *probe) run(cmd *cobra.Command) error {
	transport, err := p.trust.transport()
	if err != nil {
		return err
	}
	transport.Proxy = nil // the member is beside us, whatever the environment says of the way out
	monitor, err := client.NewMonitor(client.Options{Addrs: []string{p.addr}, Transport: transport})
	if err != nil {
		return fmt.Errorf("--monitor-addr: %w", err)
	}
	if !cmd.Flags().Changed("listen") {
		if err := monitor.CheckLevel(cmd.Context(), p.memberID, wire.Level(p.level)); err != nil {
			return err
		}
		return printResult(cmd, wire.Done{Status: "ok"}, saying("ok"))
	}
	server, err := sidecar.Listen(p.listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	log := slog.New(slog.NewTextHandler(plainText{cmd.ErrOrStderr()}, nil))
	log.Info("listening", "addr", server.Addr())
	return server.Serve(cmd.Context(), sidecar.Member{
		Live:  func(ctx context.Context) error { return monitor.CheckLive(ctx, p.memberID) },
		Ready: func(ctx context.Context) error { return monitor.CheckReady(ctx, p.memberID) },
	}, log)
}

// levelFlag is the value of --level.
type levelFlag wire.Level

func (l *levelFlag) Set(text string) error {
	if !slices.Contains(wire.Levels(), wire.Level(text)) {
		return fmt.Errorf("write one of %v", wire.Levels())
	}
	*l = levelFlag(text)
	return nil
}

func (l *levelFlag) String() string { return string(*l) }
func (*levelFlag) Type() string     { return "level" }
