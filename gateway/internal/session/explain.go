package session

import (
	"slices"
	"strings"
	"unicode"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/glob"
)

// maxNamed is how many subscriptions a Finding names, of each kind.
const maxNamed = 5

// A Verdict is whether a session gets a channel's messages.
type Verdict string

// The verdicts.
const (
	Receiving     Verdict = "receiving"
	Behind        Verdict = "behind"
	Paused        Verdict = "paused" // until the backend has said whether it is still allowed
	WasRefused    Verdict = "refused"
	NotSubscribed Verdict = "not_subscribed"
)

// A Finding is how one session stands with one channel.
type Finding struct {
	Verdict Verdict        `json:"verdict"`
	Through []Subscription `json:"through,omitempty"` // the subscriptions that cover the channel
	Similar []Subscription `json:"similar,omitempty"` // where none does, those that nearly do
	Cause   *Refusal       `json:"cause,omitempty"`   // of WasRefused
	Others  []Refusal      `json:"others,omitempty"`  // further refusals on the channel, or else the latest of an unsubscribed session
	Granted bool           `json:"granted"`           // the token or the settings allow subscribing, without asking the backend
}

// A Subscription is a name, with the options under which it skips messages.
type Subscription struct {
	Channel  string `json:"channel,omitempty"`
	Pattern  string `json:"pattern,omitempty"`
	Latest   bool   `json:"latest,omitempty"`
	Interval int64  `json:"interval,omitempty"` // milliseconds
}

func subscriptionOf(name engine.Name) Subscription {
	if name.Pattern {
		return Subscription{Pattern: name.Text}
	}
	return Subscription{Channel: name.Text}
}

func covers(name engine.Name, channel string) bool {
	if name.Pattern {
		return glob.Match(name.Text, channel)
	}
	return name.Text == channel
}

// fold takes out what a reader overlooks: letter case, spaces and invisible characters.
func fold(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || !unicode.IsGraphic(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, text)
}

// nearlyCovers takes a folded channel. It reads any name as a pattern too, which it may have been meant as.
func nearlyCovers(name engine.Name, folded string) bool {
	text := fold(name.Text)
	return text == folded || glob.Match(text, folded)
}

// Explain says whether the session gets a channel's messages now, and why not.
func (s *Session) Explain(channel string) (f Finding) {
	defer s.Queue().Recover()
	f = Finding{Verdict: NotSubscribed, Granted: s.Identity().CanSubscribe(channel)}
	var covering []engine.Name
	folded := fold(channel)
	for _, name := range slices.Concat(s.Names(false), s.Names(true)) {
		if covers(name, channel) {
			covering = append(covering, name)
		} else if len(f.Similar) < maxNamed && nearlyCovers(name, folded) {
			f.Similar = append(f.Similar, subscriptionOf(name))
		}
	}
	if len(covering) > 0 {
		f.Similar = nil
		f.Through, f.Verdict = s.verdictOn(covering[:min(len(covering), maxNamed)])
	}

	refusals := s.refusalLog().list()
	for _, r := range refusals {
		switch {
		case r.Outdated || !covers(r.name(), channel):
		case !r.ofSubscription():
			f.Others = append(f.Others, r.redacted())
		case f.Verdict == NotSubscribed:
			f.Verdict, f.Cause = WasRefused, new(r.redacted())
		}
	}
	if f.Verdict == NotSubscribed && f.Others == nil && len(refusals) > 0 && !refusals[0].Outdated {
		f.Others = []Refusal{refusals[0].redacted()}
	}
	return f
}

// verdictOn judges subscriptions that cover a channel.
func (s *Session) verdictOn(names []engine.Name) (through []Subscription, verdict Verdict) {
	s.mu.Lock()
	defer s.mu.Unlock()
	verdict = Paused
	for _, name := range names {
		if !s.subscriber.Has(name) { // it has ended this instant
			continue
		}
		subscription, mode := subscriptionOf(name), s.subscriber.ModeOf(name)
		subscription.Latest, subscription.Interval = mode.Latest, mode.Interval.Milliseconds()
		if through = append(through, subscription); !mode.Paused {
			verdict = Receiving
		}
	}
	if through == nil {
		verdict = NotSubscribed
	} else if verdict == Receiving && s.Queue().Backlog().Bytes > 0 {
		verdict = Behind
	}
	return through, verdict
}

// UsersLike returns connected users whose names are easily taken for this one. It looks at every session.
func (r *Registry) UsersLike(name string) (users []string) {
	folded := fold(name)
	for _, s := range r.Sessions() {
		if user := s.Identity().User; user != name && user != "" && fold(user) == folded && !slices.Contains(users, user) {
			if users = append(users, user); len(users) == maxNamed {
				break
			}
		}
	}
	return users
}
