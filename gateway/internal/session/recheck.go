package session

import (
	"slices"

	"github.com/sluice/sluice/hub"
)

// uses is the Asker of a recheck.
type uses []hub.Use

// Again reports whether the question is about something that the session has already.
func (q *Question) Again() bool {
	_, again := q.Asker.(uses)
	return again
}

func actionOf(use *hub.Use) Action {
	if use.Tracked {
		return MayTrack
	}
	return MaySubscribe
}

func (all uses) Upcoming(yield func(Action, string) bool) {
	for i := range all {
		if !all[i].Name.Pattern && !yield(actionOf(&all[i]), all[i].Name.Text) {
			return
		}
	}
}

// Recheck asks again about what a source has allowed, on one channel or with "" on all, and ends what is refused now.
// That includes answers on their way. A login, a renewal and a reload do this for FromGrants.
func (s *Session) Recheck(source Source, channel string) {
	defer s.Queue().Recover()
	s.mu.Lock()
	s.generation.Add(1)
	s.mu.Unlock()
	for outdated := s.outdated(source, channel); len(outdated) > 0; outdated = s.outdated(source, channel) {
		asker := Asker(outdated)
		for _, use := range outdated {
			permit, err := s.askFor(actionOf(&use), use.Name, asker)
			s.ifCurrent(permit, func() {
				if *use.Permit = permit; err != nil {
					s.withdraw(use, err)
				} else if !use.Tracked {
					s.subscriber.Resume(use.Name)
				}
			})
		}
	}
}

// Pause stops the subscriptions that Recheck would ask about. One must follow, and resumes those that are still allowed.
func (s *Session) Pause(source Source, channel string) {
	defer s.Queue().Recover()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.generation.Add(1)
	for _, use := range s.outdatedUses(source, channel) {
		if !use.Tracked {
			s.subscriber.Pause(use.Name)
		}
	}
}

func (s *Session) outdated(source Source, channel string) uses {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.outdatedUses(source, channel)
}

// outdatedUses is outdated for a caller that holds s.mu.
func (s *Session) outdatedUses(source Source, channel string) uses {
	return slices.DeleteFunc(s.subscriber.Uses(), func(use hub.Use) bool {
		return use.Permit.Source != source || use.Permit.Generation == s.generation.Load() || channel != "" && use.Name.Text != channel
	})
}

// ChannelsFrom lists those on which a source has allowed a subscription or a presence entry.
func (s *Session) ChannelsFrom(source Source) (channels []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, use := range s.subscriber.Uses() {
		if use.Permit.Source == source {
			channels = append(channels, use.Name.Text)
		}
	}
	return channels
}

func (s *Session) withdraw(use hub.Use, cause error) {
	code := CodeOf(cause)
	if use.Tracked {
		s.rememberWithdrawal("track", use.Name, cause)
		s.subscriber.Untrack(use.Name.Text, use.Key)
		if code == Unavailable { // nothing else would have the client set it again
			s.tellRecheck()
		}
		return
	}
	if !s.unsubscribe(use.Name) {
		return
	}
	s.rememberWithdrawal(subscribeCommand(use.Name), use.Name, cause)
	if frame := s.protocol.NoticeFrame(Notice{Type: UnsubscribedNotice, Name: use.Name, Code: code}); frame != nil {
		s.Queue().Send(frame)
	} else {
		s.Close(GrantLost)
	}
}

// TellRecheck tells a client that has named itself that what it was refused may be allowed now.
func (s *Session) TellRecheck() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tellRecheck()
}

func (s *Session) tellRecheck() {
	if s.hasClient() {
		s.Queue().Send(s.protocol.NoticeFrame(Notice{Type: RecheckNotice}))
	}
}
