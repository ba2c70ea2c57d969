package api_test

import (
	"slices"
	"testing"

	"github.com/cohort-bridge/cohort/coordinator/api"
	"github.com/cohort-bridge/cohort/coordinator/api/apitest"
)

func TestEveryEndpointIsDocumented(t *testing.T) {
	served := api.Patterns()
	var documented []string
	for _, operation := range apitest.Operations(t) {
		pattern := operation.Method + " " + operation.Path
		documented = append(documented, pattern)
		if !slices.Contains(served, pattern) {
			t.Errorf("openapi.yaml has %s, which is not served", pattern)
		}
	}
	for _, pattern := range served {
		if !slices.Contains(documented, pattern) {
			t.Errorf("openapi.yaml lacks %s", pattern)
		}
	}
}
