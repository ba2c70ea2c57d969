package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/cohort-bridge/cohort/coordinator/api/client"
	"github.com/cohort-bridge/cohort/coordinator/node"
)

func newBackupCommand() *cobra.Command {
	var target remote
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save a running cohort's config history and stored messages to a file",
		Long: `Save the config history, dead letters and outbox while the cohort runs. The file
appears only once it is whole and checked. It holds payloads, and any secret that
a config spells out, so only its owner can read it.`,
		Example:           "  cohort backup cohort.backup --addr node-a:8080,node-b:8080",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: firstArgument(anyFiles),
	}
	confirm := newConfirmation(cmd)
	target.attach(cmd, func(admin *client.Admin, args []string) error {
		saved := struct {
			File  string `json:"file"`
			Bytes int64  `json:"bytes"`
		}{File: args[0]}
		// The rename would put a file in the place of a pipe, a device or a link such as /dev/stdout.
		if info, err := os.Lstat(saved.File); err == nil && !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a regular file: give the name of a file to create or replace", saved.File)
		} else if err == nil {
			if err := confirm.ask("overwrite " + saved.File); err != nil {
				return err
			}
		}
		file, err := renameio.NewPendingFile(saved.File, renameio.WithStaticPermissions(0o600), renameio.WithTempDir(filepath.Dir(saved.File)))
		if err != nil {
			return fmt.Errorf("write %s: %w", saved.File, err)
		}
		defer func() { _ = file.Cleanup() }()
		err = admin.Backup(cmd.Context(), func(content io.Reader) (err error) {
			if err := file.Truncate(0); err != nil {
				return err
			}
			if saved.Bytes, err = io.Copy(io.NewOffsetWriter(file, 0), content); err == nil {
				_, err = node.OpenBackup(file.File)
			}
			return err
		})
		if err == nil {
			err = file.CloseAtomicallyReplace()
		}
		if err != nil {
			return fmt.Errorf("back up to %s: %w", saved.File, err)
		}
		return printResult(cmd, saved, saying("saved %d bytes to %s", saved.Bytes, saved.File))
	})
	return cmd
}

func newRestoreCommand() *cobra.Command {
	var dataDir, memberID string
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Make a new cohort of one from a backup",
		Long: `Fill an empty data directory from a backup, as the only member of a new cohort.
Run it on one host, when the old cohort is gone. To replace one member of a
running cohort, use 'cohort member' instead.`,
		Example:           "  cohort restore cohort.backup --data-dir /var/lib/cohort --member-id node-a",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: firstArgument(anyFiles),
		RunE: func(cmd *cobra.Command, args []string) error {
			made, err := node.Restore(args[0], dataDir, memberID)
			if err != nil {
				return err
			}
			return printRefounded(cmd, made)
		},
	}
	cmd.Flags().StringVar(&dataDir, "data-dir", defaultDataDir, "the empty `directory` to fill")
	cmd.Flags().StringVar(&memberID, "member-id", "", "the new member's `id` (default: the host name)")
	bindEnvironment(cmd.Flags())
	addJSONFlag(cmd)
	return cmd
}

func newRecoverCommand() *cobra.Command {
	var dataDir string
	var confirm *confirmation
	cmd := &cobra.Command{
		Use:   "recover",
		Short: "Make a stopped member a cohort of one, when the quorum is lost for good",
		Long: `Make a stopped member the only member of a new cohort, with all that its logs hold.
What only the others had stored is lost, and their data directories are shut out.

It shows where the logs end before it asks. Stop every survivor, compare them,
and recover the one with the highest term and then index.`,
		Example: "  cohort recover --data-dir /var/lib/cohort --yes",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			survivor, err := node.OpenSurvivor(dataDir)
			if err != nil {
				return err
			}
			defer survivor.Close()
			fmt.Fprintf(narration(cmd), "member %s\ncontrol log:  term %d, index %d\nmessages log: term %d, index %d\n",
				survivor.MemberID, survivor.Control.Term, survivor.Control.Index, survivor.Messages.Term, survivor.Messages.Index)
			if err := confirm.ask("shut the other members out, which is right only if a majority is lost for good and no survivor's logs are longer"); err != nil {
				return err
			}
			made, err := survivor.Recover()
			if err != nil {
				return err
			}
			return printRefounded(cmd, made)
		},
	}
	cmd.Flags().StringVar(&dataDir, "data-dir", defaultDataDir, "the stopped member's `directory`")
	bindEnvironment(cmd.Flags())
	addJSONFlag(cmd)
	confirm = newConfirmation(cmd)
	return cmd
}

func printRefounded(cmd *cobra.Command, made node.Refounded) error {
	return printResult(cmd, made, saying("%s is now a cohort of one, on config version %d.\n"+
		"Start it with 'cohort run'. Then bring in each other member, on an empty data\n"+
		"directory, with 'cohort member add' and 'cohort run --join'.", made.MemberID, made.ConfigVersion))
}
