package local

// Settle implements engine.PresenceSettler. A change reaches the Receiver before its call returns.
func (*presence) Settle(string) error { return nil }
