package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cohort-bridge/cohort/coordinator/api/client"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

func newMemberCommand() *cobra.Command {
	list := &cobra.Command{Use: "list", Short: "Show the roster, and who answers", Example: "  cohort member list --addr node-a:8080", Args: cobra.NoArgs}
	showingRoster(list, func(admin *client.Admin, _ []string) (wire.Members, string, error) {
		members, err := admin.Members(list.Context())
		return members, "", err
	})

	add := &cobra.Command{
		Use:   "add ID HOST:PORT",
		Short: "Invite a member, which then starts with --join",
		Long: `Invite a member, with the address at which the others reach its peer port.
It counts towards the quorum only once it has started with --join and copied the logs.`,
		Example: "  cohort member add node-d node-d:8083 --addr node-a:8080",
		Args:    cobra.ExactArgs(2),
	}
	showingRoster(add, func(admin *client.Admin, args []string) (wire.Members, string, error) {
		members, err := admin.AddMember(add.Context(), wire.NewMember{ID: args[0], Address: args[1]})
		var contacts []string
		for _, m := range members.Members {
			if m.ID != args[0] {
				contacts = append(contacts, m.Address)
			}
		}
		return members, fmt.Sprintf("Start %s on an empty data directory, with the cohort's file and secret:\n"+
			"  cohort run --config FILE --member-id %[1]s --peers %[1]s=%s --join %s\n", args[0], args[1], strings.Join(contacts, ",")), err
	})

	remove := &cobra.Command{
		Use:   "remove ID",
		Short: "Take a member out, dead or alive, or withdraw an invitation",
		Long: `Take a member out for good. If it runs, it settles its messages and exits. The
others drain and end its broker sessions. Refused if it would cost the quorum.`,
		Example: "  cohort member remove node-c --addr node-a:8080",
		Args:    cobra.ExactArgs(1),
	}
	confirm := newConfirmation(remove)
	target := showingRoster(remove, func(admin *client.Admin, args []string) (wire.Members, string, error) {
		if err := confirm.ask("take " + oneLine(args[0]) + " out of the cohort, and its data directory out of use for good"); err != nil {
			return wire.Members{}, "", err
		}
		members, err := admin.RemoveMember(remove.Context(), args[0])
		return members, "Removed " + args[0] + ".\n", err
	})
	remove.ValidArgsFunction = firstArgument(target.completes(memberIDs))
	return newFamily("member", "List, add and remove members: one at a time, and never during a rollout", list, add, remove)
}

// showingRoster makes cmd print the roster that its call returns, and then the advice.
func showingRoster(cmd *cobra.Command, run func(*client.Admin, []string) (_ wire.Members, advice string, _ error)) *remote {
	target := new(remote)
	target.attach(cmd, func(admin *client.Admin, args []string) error {
		members, advice, err := run(admin, args)
		if err != nil {
			return err
		}
		return printResult(cmd, members, func(out plainText) error { return printMembers(out, members, advice) })
	})
	return target
}

func printMembers(out plainText, members wire.Members, advice string) error {
	var t table
	t.row(bold, "MEMBER", "PEER ADDRESS", "STATE", "REACHABLE")
	for _, m := range members.Members {
		t.row(choose(m.Reachable, uncoloured, red), m.ID, cmp.Or(m.Address, "-"),
			m.State+choose(m.Coordinator, ", coordinator", ""), choose(m.Reachable, "yes", "NO: "+m.Problem))
	}
	err := t.print(out)
	// A change that went through had a quorum, even if a member that removed itself now has none.
	if advice != "" {
		fmt.Fprint(out, "\n"+advice)
	} else if !members.Quorum {
		out.line(red, "\nNO QUORUM: a majority of the members must be up. If they are lost for good, see 'cohort recover --help'.")
	}
	return err
}
