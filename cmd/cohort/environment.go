package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

// Secrets have no flags, which every user of the host could read.
const (
	clusterSecretVariable  = "COHORT_CLUSTER_SECRET"
	acceptedSecretVariable = "COHORT_ACCEPTED_SECRET"
	adminKeyVariable       = "COHORT_ADMIN_API_KEY"
	monitorKeyVariable     = "COHORT_MONITOR_API_KEY"
)

const (
	defaultDataDir     = "cohort-data"
	variableAnnotation = "variable"
)

// bindEnvironment gives each flag defined so far a COHORT_* variable.
func bindEnvironment(flags *pflag.FlagSet) {
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := "COHORT_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		flag.Annotations = map[string][]string{variableAnnotation: {variable}}
		flag.Usage += " [$" + variable + "]"
	})
}

// applyEnvironment sets each bound flag that the command line left alone.
func applyEnvironment(flags *pflag.FlagSet) error {
	var failures []error
	flags.VisitAll(func(flag *pflag.Flag) {
		for _, variable := range flag.Annotations[variableAnnotation] {
			if value := os.Getenv(variable); value != "" && !flag.Changed {
				if err := flags.Set(flag.Name, value); err != nil {
					failures = append(failures, fmt.Errorf("%s: %w", variable, err))
				}
			}
		}
	})
	return errors.Join(failures...)
}
