package api

import "github.com/cohort-bridge/cohort/coordinator/api/wire"

// Patterns lists the calls of both listeners as "METHOD path".
func Patterns() (patterns []string) {
	for _, e := range (admin{}).endpoints() {
		patterns = append(patterns, e.method+" "+wire.AdminPath+e.path)
	}
	for path := range monitorEndpoints(Options{}) {
		patterns = append(patterns, "GET "+path)
	}
	return patterns
}
