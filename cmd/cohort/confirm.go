package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// confirmation holds the flag of a command that cannot be undone.
type confirmation struct {
	cmd *cobra.Command
	yes bool
}

func newConfirmation(cmd *cobra.Command) *confirmation {
	c := &confirmation{cmd: cmd}
	cmd.Flags().BoolVarP(&c.yes, "yes", "y", false, "do not ask for confirmation")
	return c
}

// ask returns nil if the action, such as "delete 3 dead letters", may go ahead.
func (c *confirmation) ask(action string) error {
	if c.yes {
		return nil
	}
	if !isTerminal(c.cmd.InOrStdin()) {
		return fmt.Errorf("this would %s: pass --yes to confirm; nothing was changed", action)
	}
	fmt.Fprintf(plainText{c.cmd.ErrOrStderr()}, "This will %s. Continue? [y/N] ", action)
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(c.cmd.InOrStdin()).ReadString('\n') // no answer is a no
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
		return errors.New("cancelled; nothing was changed")
	case <-c.cmd.Context().Done():
		return context.Cause(c.cmd.Context())
	}
}
