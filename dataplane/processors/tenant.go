package processors

import (
	"fmt"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
)

// Tenant returns the plugin that checks whom a message belongs to.
func Tenant() dataplane.ProcessorType {
	return define[TenantOptions]("tenant", "Checks the tenant that a header names.")
}

// HeaderTenantID carries a checked tenant to later steps, and to other bridges.
const HeaderTenantID = dataplane.ReservedPrefix + "tenant-id"

// TenantOptions is the options block of a tenant processor.
type TenantOptions struct {
	TenantHeader  string   `yaml:"tenant_header" default:"x-tenant-id" doc:"The header that names the tenant."`
	RequireTenant bool     `yaml:"require_tenant" doc:"Fail a message that names none."`
	Allowed       []string `yaml:"allowed" unordered:"true" doc:"If set, a message must name one of these tenants."`
}

var tenantSyntax = regexp.MustCompile(`^[\pL\pN][\pL\pN_.:@-]*$`)

// isTenant keeps a tenant to one level of any address. As a repeat count in the
// pattern, the length would take milliseconds to compile at every start.
func isTenant(id string) bool {
	return utf8.RuneCountInString(id) <= 128 && tenantSyntax.MatchString(id)
}

const tenantRule = "up to 128 letters, digits and _.:@-, starting with a letter or digit"

// Validate implements config.Options.
func (o *TenantOptions) Validate(c *config.Checker) {
	if o.TenantHeader == "" {
		c.Errorf("tenant_header", "a header needs a name")
	}
	for i, id := range o.Allowed {
		if !isTenant(id) {
			c.Errorf(fmt.Sprintf("allowed[%d]", i), "a tenant is "+tenantRule)
		}
	}
}

type tenantCheck struct {
	header   string
	required bool
	allowed  []string // sorted
}

func (o *TenantOptions) build() (dataplane.Processor, error) { //nolint:unparam // buildable requires the error
	return &tenantCheck{o.TenantHeader, o.RequireTenant || len(o.Allowed) > 0, slices.Sorted(slices.Values(o.Allowed))}, nil
}

func (t *tenantCheck) Process(w *dataplane.Work) error {
	id, _ := w.Header(t.header)
	_, listed := slices.BinarySearch(t.allowed, id)
	var fault string
	switch {
	// A consumer may read the first where we read the last.
	case slices.ContainsFunc(w.Headers, func(h dataplane.Header) bool { return h.Name == t.header && h.Value != id }):
		fault = "names more than one tenant"
	case id == "" && !t.required:
		return nil
	case id == "":
		fault = "is required, but the message lacks it"
	case !listed && !isTenant(id):
		fault = "must be " + tenantRule
	case !listed && len(t.allowed) > 0:
		fault = fmt.Sprintf("names %q, which is not among the allowed tenants", id)
	default:
		w.Headers = withHeader(w.Headers, HeaderTenantID, id)
		return nil
	}
	return dataplane.Rejected(dataplane.CodeForbidden, fmt.Errorf("header %q %s", t.header, fault))
}
