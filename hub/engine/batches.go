package engine

// Batches let many subscriptions share their round trips. They only save time, and so report no error:
// what they leave undone is done, or refused, by the call for one channel.
type Batches interface {
	// Request starts what Bus.Subscribe and Presence.Watch wait for, and keeps it until release. It does not wait for that itself.
	Request(subscribed, watched []string) (release func())

	// ShortReplays answers the first of the spans, and at least one, with about PageBytes at most.
	ShortReplays([]Span) []ShortReplay
}

// A Span is what History.Since is asked.
type Span struct {
	Channel        string
	After, Through Position
}

// A ShortReplay is the whole of what History.Since gives for a Span, if it is Known. A long one is not.
type ShortReplay struct {
	Known    bool
	Messages []Message
	Err      error
}
