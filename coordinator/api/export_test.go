package api

import "github.com/cohort-bridge/cohort/coordinator/api/wire"

// AdminPatterns lists the admin listener's calls as "METHOD path".
func AdminPatterns() (patterns []string) {
	for _, e := range (admin{}).endpoints() {
		patterns = append(patterns, e.method+" "+wire.AdminPath+e.path)
	}
	return patterns
}
