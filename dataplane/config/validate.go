package config

import (
	"fmt"
	"maps"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

func (b *Bridge) validate(c *Checker) {
	if b.LogLevel == "warning" {
		b.LogLevel = LogWarn
	}
	checkID(c, b.ID)
	cluster := &b.Cluster
	if len(cluster.Endpoints) > 0 {
		b.DeploymentMode = Clustered // as in GoBridge
	}
	cluster.validate(c.at("cluster"))

	switch {
	case c.Unresolved("deployment_mode"):
	case b.DeploymentMode == Standalone:
		if len(cluster.Members) > 1 {
			c.Errorf("deployment_mode", "a standalone bridge has one member, but cluster.members lists %d; write clustered here", len(cluster.Members))
		}
	case cluster.Rollout == RolloutIndependent:
		c.Errorf("cluster.rollout", "the members of a cohort always run the same config; write coordinated or refuse")
	case cluster.Rollout == RolloutCoordinated && len(cluster.Members) == 0:
		c.Errorf("cluster.members", "a coordinated cohort needs its roster; list the member ids")
	}
}

// CheckMemberID refuses an id that a roster cannot hold.
func CheckMemberID(id string) error {
	// Commas and equals signs separate the parts of --peers.
	if id == "" || len(id) > maxIDLength || strings.ContainsAny(id, ",= ") || strings.ContainsFunc(id, isUnprintable) {
		return fmt.Errorf("a member id is 1 to %d bytes of printable text, with no space, comma or equals sign", maxIDLength)
	}
	return nil
}

func (cl *Cluster) validate(c *Checker) {
	if len(cl.Members) > MaxMembers {
		c.Errorf("members", "a cohort has at most %d members, not %d", MaxMembers, len(cl.Members))
	}
	seen := map[string]bool{}
	for i, id := range cl.Members {
		if err := CheckMemberID(id); err != nil {
			c.Errorf(indexed("members", i), "%v", err)
		} else if seen[id] {
			c.Errorf(indexed("members", i), "%q is listed twice; keep one", id)
		}
		seen[id] = true
	}

	if cl.ConfirmWindow > 0 && cl.ConfirmHold > cl.ConfirmWindow/2 {
		if c.has("confirm_hold") && !c.Unresolved("confirm_window") {
			c.Errorf("confirm_hold", "%v is more than half of confirm_window (%v); shorten it or lengthen the window", cl.ConfirmHold, cl.ConfirmWindow)
		} else {
			cl.ConfirmHold = cl.ConfirmWindow / 2
		}
	}
}

var keyName = regexp.MustCompile(`^[a-z0-9._-]{1,64}$`)

func (h *HTTP) validate(c *Checker) {
	listeners := map[string]string{}
	for _, l := range [][2]string{{"admin_addr", h.AdminAddr}, {"monitor_addr", h.MonitorAddr}, {"transport_addr", h.TransportAddr}} {
		key, addr := l[0], l[1]
		_, portText, _ := net.SplitHostPort(addr) // an error leaves the port empty
		if port, err := strconv.ParseUint(portText, 10, 16); err != nil {
			c.Errorf(key, "%q is not an address; write HOST:PORT or :PORT", addr)
		} else if other := listeners[addr]; other != "" && port != 0 && c.has(key) && c.has(other) {
			c.Errorf(key, "%s has the same address; give each listener its own port", safe(other))
		}
		listeners[addr] = key
	}

	h.validateKeys(c)
	for origin := range strings.SplitSeq(h.CORSOrigins, ",") {
		origin = strings.TrimSpace(origin)
		u, err := url.Parse(origin)
		if strings.Contains(origin, "*") {
			c.Errorf("cors_origins", "a wildcard would let any site call the API; list each origin")
		} else if origin != "" && (err != nil || u.Host == "" || !strings.EqualFold(origin, u.Scheme+"://"+u.Host)) {
			c.Errorf("cors_origins", "%q is not an origin; write a scheme and a host with no path, such as https://ops.example.com", origin)
		}
	}
	switch {
	case c.Unresolved("tls_cert_file") || c.Unresolved("tls_key_file"):
	case h.TransportTLS && h.TLSCertFile+h.TLSKeyFile == "":
		c.Errorf("transport_tls", "this needs a certificate; set tls_cert_file and tls_key_file")
	case h.TLSCertFile != "" && h.TLSKeyFile == "":
		c.Errorf("tls_cert_file", "a certificate needs its key; set tls_key_file")
	case h.TLSCertFile == "" && h.TLSKeyFile != "":
		c.Errorf("tls_key_file", "a key needs its certificate; set tls_cert_file")
	}
}

func (h *HTTP) validateKeys(c *Checker) {
	owners := map[string]string{}
	check := func(path, key string) {
		switch {
		case len(key) < MinAPIKeyLength:
			c.Errorf(path, "a key needs %s characters or more", safe(strconv.Itoa(MinAPIKeyLength)))
		case key != strings.TrimSpace(key) || strings.ContainsFunc(key, isUnprintable):
			c.Errorf(path, "a key travels in an HTTP header, so it is printable text with no space at either end")
		case owners[key] != "" && path != "monitor_api_key":
			c.Errorf(path, "%s is the same key, so the audit log could not tell them apart", safe(owners[key]))
		}
		owners[key] = path
	}
	if h.AdminAPIKey != "" {
		check("admin_api_key", h.AdminAPIKey)
	}
	for _, name := range slices.Sorted(maps.Keys(h.AdminAPIKeys)) {
		path := string(keyPath("admin_api_keys").key(name))
		switch {
		case !keyName.MatchString(name):
			c.Errorf("admin_api_keys", "the name of a key is 1 to 64 of a-z, 0-9, dot, underscore and hyphen")
		case name == "admin" && h.AdminAPIKey != "":
			c.Errorf(path, "admin_api_key already has the name admin; choose another")
		default:
			check(path, h.AdminAPIKeys[name])
		}
	}
	if h.MonitorAPIKey != "" {
		check("monitor_api_key", h.MonitorAPIKey)
	}
}

func (s *Stores) validate(c *Checker) {
	if s.DLQ.Options.Retention != nil {
		c.Errorf("dlq.options.retention", "dead letters are kept until an operator deletes them; remove this key, and bound the DLQ with stores.dlq.max_bytes")
	}
	if window := s.DLQ.AutoRedriveWindow; window != nil && *window != 0 {
		c.Errorf("dlq.auto_redrive_window", "dead letters are redriven only by an operator; write 0s or remove this key")
	}
	s.DLQ.AutoRedriveWindow = nil
	if s.Lease.Options.Retention != nil {
		c.Errorf("lease.options.retention", "only the outbox has a retention; remove this key")
	}
	if s.ManagedSubscriptions.Options.Retention != nil {
		c.Errorf("managed_subscriptions.options.retention", "only the outbox has a retention; remove this key")
	}
}

func (r *Route) validate(c *Checker) {
	implied := AckAfterTargetAccept
	if r.DeliveryMode == SharedOutbox {
		implied = AckAfterOutboxPersist
	}
	if ack := r.Policy.AckAfter; ack != "" && ack != implied && !c.Unresolved("delivery_mode") {
		c.Errorf("policy.ack_after", "this route's delivery_mode acknowledges after %s; remove this key or change the mode", safe(implied))
	} else if ack == "" {
		r.Policy.AckAfter = implied
	}

	if b := &r.Policy.Backoff; b.InitialInterval > b.MaxInterval && !c.Unresolved("policy.backoff") {
		switch {
		case !c.has("policy.backoff.initial_interval"):
			b.InitialInterval = b.MaxInterval
		case !c.has("policy.backoff.max_interval"):
			b.MaxInterval = b.InitialInterval
		default:
			c.Errorf("policy.backoff.initial_interval", "%v is longer than max_interval (%v)", b.InitialInterval, b.MaxInterval)
		}
	}
	if len(r.Bindings) > 1 && r.DispatchMode == Single && r.Resolver == nil && !c.Unresolved("dispatch_mode") {
		c.Noticef("the route %q sends only to its first binding; add a resolver or dispatch_mode: fan_out", safe(r.ID))
	}
}

func (s *RouteSession) validate(c *Checker) {
	if !s.ConnectAfterLease {
		c.Errorf("connect_after_lease", "a standby that connected would take the session from its owner; remove this key")
	}
	if s.LeaseTTL > 0 && s.StepDownGrace >= s.LeaseTTL {
		c.Errorf("step_down_grace", "%v must be shorter than lease_ttl (%v)", s.StepDownGrace, s.LeaseTTL)
	}
	if s.FailoverSLO > 0 && s.LeaseTTL > s.FailoverSLO-s.StartupAllowance {
		c.Errorf("failover_slo", "%v cannot be met: a failover may take lease_ttl plus startup_allowance", s.FailoverSLO)
	}
}

// validate calls checkBinding for each binding that the resolver names.
func (r *Resolver) validate(c *Checker, checkBinding func(path, id string)) {
	if r.DefaultBinding != "" {
		checkBinding("default_binding", r.DefaultBinding)
	}
	for _, value := range slices.Sorted(maps.Keys(r.HeaderMap)) {
		checkBinding(string(keyPath("header_map").key(value)), r.HeaderMap[value])
	}
	for i, rule := range r.Rules {
		path := indexed("rules", i)
		checkBinding(path+".binding_id", rule.BindingID)
		for j, condition := range rule.Match {
			condition.Validate(c, indexed(path+".match", j))
		}
	}

	if c.Unresolved("type") {
		return
	}
	belongs := func(key string, set bool, owner ResolverType) {
		if set && r.Type != owner {
			c.Errorf(key, "only a resolver of type %s uses this key; remove it or change the type", safe(owner))
		} else if !set && r.Type == owner {
			c.Errorf(key, "a resolver of type %s needs this key", safe(owner))
		}
	}
	belongs("header_key", r.HeaderKey != "", ResolveHeaderMap)
	belongs("header_map", len(r.HeaderMap) > 0, ResolveHeaderMap)
	belongs("rules", len(r.Rules) > 0 || r.Type == ResolveRules && r.DefaultBinding != "", ResolveRules)
}

const maxPatternLength = 4096

// Validate checks that the value suits the operator. Path is the condition's own, relative to c.
func (cond Condition) Validate(c *Checker, path string) {
	if c = c.at(path); c.Unresolved("operator") {
		return
	}
	data := cond.Value.Data
	text, isText := data.(string)
	switch cond.Operator {
	case OpEq, OpNe:
	case OpExists:
		if _, isBool := data.(bool); data != nil && !isBool && text != "true" && text != "false" {
			c.Errorf("value", "exists takes true, false or no value")
		}
	case OpIn:
		if _, isList := data.([]any); !isList {
			c.Errorf("value", "in takes a list")
		}
	case OpRegex:
		if !isText || len(text) > maxPatternLength {
			c.Errorf("value", "regex takes text of at most %d bytes", maxPatternLength)
		} else if _, err := regexp.Compile(text); err != nil {
			c.Errorf("value", "%v", err)
		}
	case OpGt, OpLt, OpGte, OpLte:
		_, err := strconv.ParseFloat(text, 64)
		if !isNumber(data) && err != nil {
			c.Errorf("value", "this operator takes a number")
		}
	case OpPrefix, OpContains:
		if !isText && !isNumber(data) {
			c.Errorf("value", "this operator takes text")
		}
	}
}

func isNumber(data any) bool {
	switch data.(type) {
	case int64, float64:
		return true
	default:
		return false
	}
}
