package coordinator

// LogIndex is the last entry that the member has applied.
func (m *Member) LogIndex() uint64 { return m.group.AppliedIndex() }
