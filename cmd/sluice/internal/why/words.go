package why

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// maxEndings is how many are told of.
const maxEndings = 5

// Explain returns lines of text, of which the first is the answer in short.
func (r *Report) Explain(user, channel string) (text string, outcome Outcome) {
	slices.SortStableFunc(r.Sessions, func(a, b session) int { return cmp.Compare(a.rank(), b.rank()) })
	headline, outcome := r.sumUp(user, channel)
	paragraphs := [][]string{append([]string{headline}, r.caveats()...)}
	for _, s := range r.Sessions {
		paragraphs = append(paragraphs, r.describeSession(s))
	}
	paragraphs = append(paragraphs, r.describeEndings(), r.hints(outcome))

	var blocks []string
	for _, lines := range paragraphs {
		if len(lines) > 0 {
			var block strings.Builder
			for _, line := range lines {
				block.WriteString(printable(line) + "\n")
			}
			blocks = append(blocks, block.String())
		}
	}
	return strings.Join(blocks, "\n"), outcome
}

// printable escapes whatever a terminal would act on, or would not show.
func printable(line string) string {
	var text strings.Builder
	for _, r := range line {
		if strconv.IsPrint(r) {
			text.WriteRune(r)
		} else {
			text.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return text.String()
}

func (r *Report) sumUp(user, channel string) (string, Outcome) {
	var best session
	if len(r.Sessions) > 0 {
		best = r.Sessions[0]
	}
	switch {
	case r.CutOff != "": // so its own subscribers may get nothing either
		return fmt.Sprintf("Unknown: there is no telling whether %q gets %q.", user, channel), Unknown
	case best.Verdict == "receiving":
		return fmt.Sprintf("Receiving: %q gets %q%s.", user, channel, r.share(best.Verdict)), Receiving
	case len(r.Unanswered) > 0 || r.More:
		return fmt.Sprintf("Unknown: %q may get %q in a session that could not be looked at.", user, channel), Unknown
	case best.Verdict == "behind":
		return fmt.Sprintf("Behind: %q is subscribed to %q, but has not read all that was sent.", user, channel), Behind
	case best.Verdict == "paused":
		return fmt.Sprintf("Paused: %q gets nothing on %q until your backend says that it is still allowed.", user, channel), Behind
	case best.Verdict == "refused":
		return fmt.Sprintf("Refused: %q does not get %q: %s.", user, channel, best.Cause.Message), Refused
	case best.Verdict != "not_subscribed" && len(r.Sessions) > 0:
		return fmt.Sprintf("Unknown: the gateway says %q, which takes a later version of this command.", best.Verdict), Unknown
	case len(r.Sessions) > 0:
		return fmt.Sprintf("Not subscribed: %q is connected, but not subscribed to %q.", user, channel), NotSubscribed
	case len(r.Endings) == 0:
		return fmt.Sprintf("Not connected: %q has no session on %s.", user, r.everywhere()), NotConnected
	}
	switch last := r.Endings[0]; {
	case last.Reason == refusedLogin:
		return fmt.Sprintf("Refused: %q is not connected, and their token was refused %s: %s.", user, r.ago(last.Time), last.Message), Refused
	case last.Refusal != nil && last.Refusal.Channel == channel:
		return fmt.Sprintf("Refused: %q is not connected, and their last session could not subscribe to %q: %s.", user, channel, last.Refusal.Message), Refused
	default:
		return fmt.Sprintf("Not connected: %q has no session on %s. The last one ended %s: %s.", user, r.everywhere(), r.ago(last.Time), last.cause()), NotConnected
	}
}

func (r *Report) share(verdict string) string {
	if len(r.Sessions) == 1 {
		return ""
	}
	count := 0
	for _, s := range r.Sessions {
		if s.Verdict == verdict {
			count++
		}
	}
	return fmt.Sprintf(" in %d of %d sessions", count, len(r.Sessions))
}

func (r *Report) everywhere() string {
	if r.Nodes == 1 {
		return "the one node"
	}
	return fmt.Sprintf("any of the %d nodes", r.Nodes)
}

// ago goes by the node's clock, since this machine's may differ.
func (r *Report) ago(then time.Time) string {
	if r.Now.Sub(then) < time.Second {
		return "just now"
	}
	return humanize.RelTime(then, r.Now, "ago", "")
}

func (r *Report) caveats() (lines []string) {
	if r.CutOff != "" {
		lines = append(lines, fmt.Sprintf("The node that was asked cannot list the others (%s).", r.CutOff))
	}
	for _, node := range r.Unanswered {
		lines = append(lines, fmt.Sprintf("Node %s did not answer, so any session there is left out.", node))
	}
	for _, node := range slices.Sorted(maps.Keys(r.Lost)) {
		lines = append(lines, fmt.Sprintf("Node %s was lost %s: it crashed, hangs or cannot reach Redis. Any session there gets nothing.", node, r.ago(r.Lost[node])))
	}
	if r.More {
		lines = append(lines, fmt.Sprintf("Only the newest %d of the user's sessions were looked at.", len(r.Sessions)))
	}
	return lines
}

func (r *Report) describeSession(s session) []string {
	lines := []string{fmt.Sprintf("Session %s (%s from %s, on node %s, connected %s)", s.ID, s.Transport, s.Address, s.Node, r.ago(s.ConnectedAt))}
	say := func(format string, args ...any) { lines = append(lines, "  "+fmt.Sprintf(format, args...)) }
	switch s.Verdict {
	case "behind":
		say("Behind by %s, which the client has yet to read.", humanize.IBytes(uint64(s.QueuedBytes)))
		if s.OverSoftSeconds > 0 {
			say("It has been over the soft limit for %.1f seconds, and is dropped if that goes on.", s.OverSoftSeconds)
		}
	case "paused":
		say("Paused, while your backend is asked again.")
	case "refused":
		say("%s", r.describeRefusal(s.Cause))
		if s.Granted {
			say("Its token grants the channel, so subscribing again may work.")
		}
	case "not_subscribed":
		say("Not subscribed. Subscriptions to other names: %d.", s.Subscriptions)
		if !s.Granted {
			say("Its token does not grant the channel either.")
		}
	}
	for _, through := range s.Through {
		verb := "Subscribed"
		if s.Verdict == "receiving" {
			verb = "Receiving"
		}
		say("%s %s.", verb, through.describe())
	}
	for _, similar := range s.Similar {
		if similar.Channel != "" && strings.ContainsAny(similar.Channel, "*?[") {
			say("It has subscribed to %q as a channel. A pattern needs psubscribe.", similar.Channel)
		} else {
			say("It is subscribed to %s, which differs only in letter case or blank characters.", similar.name)
		}
	}
	for _, other := range s.Others {
		say("%s", r.describeRefusal(other))
	}
	return lines
}

func (n name) String() string {
	if n.Pattern != "" {
		return fmt.Sprintf("the pattern %q", n.Pattern)
	}
	return strconv.Quote(n.Channel)
}

func (s subscription) describe() string {
	text := "by name"
	if s.Pattern != "" {
		text = "through " + s.String()
	}
	if s.Interval > 0 {
		return fmt.Sprintf("%s, but only the newest message every %v", text, time.Duration(s.Interval)*time.Millisecond)
	} else if s.Latest {
		return text + ", with latest, which skips messages when the client lags"
	}
	return text
}

func (r *Report) describeRefusal(refused refusal) string {
	what := cmp.Or(refused.Command, "a command")
	if refused.name != (name{}) {
		what += " on " + refused.String()
	}
	when := r.ago(refused.Time)
	if refused.Withdrawn {
		return fmt.Sprintf("Lost %s %s, when its permission was checked again (%s): %s.", what, when, refused.Code, refused.Message)
	} else if refused.Count > 1 {
		when = fmt.Sprintf("%d times, last %s", refused.Count, when)
	}
	return fmt.Sprintf("Refused %s %s (%s): %s.", what, when, refused.Code, refused.Message)
}

// describeEndings tells of them beside open sessions too, since a client that has come back may have missed the message meanwhile.
func (r *Report) describeEndings() []string {
	lines := []string{"Earlier"}
	for _, e := range r.Endings[:min(len(r.Endings), maxEndings)] {
		if e.Reason == refusedLogin {
			lines = append(lines, fmt.Sprintf("  A token was refused %s on node %s: %s.", r.ago(e.Time), e.Node, e.Message))
			continue
		}
		lines = append(lines, fmt.Sprintf("  Session %s (%s, on node %s) ended %s: %s.", e.Session, e.Transport, e.Node, r.ago(e.Time), e.cause()))
		if e.Refusal != nil {
			lines = append(lines, "    "+r.describeRefusal(*e.Refusal))
		}
	}
	if len(lines) == 1 {
		return nil
	}
	return lines
}

func (e ending) cause() string {
	switch {
	case e.Reason == "client" && e.Transport == "sse" && e.Refusal != nil && !e.Refusal.Withdrawn:
		return "the request was refused"
	case e.Reason == "client":
		return "the client closed it"
	case e.Reason == "lost":
		return "the connection was lost"
	case e.Reason == "heartbeat":
		return "the client stopped answering pings"
	case strings.HasPrefix(e.Reason, "slow_"):
		return "it was dropped as a slow reader, at " + strings.TrimPrefix(e.Message, "too slow: ")
	}
	return cmp.Or(e.Message, e.Reason)
}

func (r *Report) hints(outcome Outcome) (lines []string) {
	for _, user := range r.SimilarUsers {
		lines = append(lines, fmt.Sprintf("A user with nearly that name is connected: %q.", user))
	}
	switch {
	case outcome == NotConnected && len(r.Endings) == 0 && len(lines) == 0:
		lines = append(lines, "A page from outside allowed-origins, or a token with a bad signature, names no user. Look for \"refused\" in the gateway's log.")
	case outcome == Receiving:
		lines = append(lines, "If a message is still missing, it may have gone to another name, or before the subscription began.")
		if !r.Kept {
			lines = append(lines, "No rule keeps this channel, so latest and history open empty, and a reconnect cannot catch up.")
		}
	}
	return lines
}
