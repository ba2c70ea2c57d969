package api

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// readQuery sets each target whose parameter is given. Any other parameter is
// an error, since ignoring a misspelt one would answer another question.
func readQuery(r *http.Request, targets map[string]*string) error {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return fmt.Errorf("read the query: %w", err)
	}
	for name, values := range query {
		target, known := targets[name]
		if !known {
			return fmt.Errorf("unknown parameter %q: the parameters are %s", clip(name), strings.Join(slices.Sorted(maps.Keys(targets)), ", "))
		}
		if len(values) > 1 {
			return fmt.Errorf("%s must be given once", name)
		}
		*target = values[0]
	}
	return nil
}

func parseSwitch(name, text string) (bool, error) {
	on, err := strconv.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf("%s must be true or false", name)
	}
	return on, nil
}
