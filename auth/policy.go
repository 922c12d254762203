package auth

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/sluice/sluice/hub/glob"
)

// maxValueSize is the longest name of a channel. A longer value could grant none, and would
// still be copied for each item of a list beside it.
const maxValueSize = 512

// policy is the grants settings, compiled.
type policy struct {
	anonymous Grants // for clients without a token
	users     Grants // for every token: the anonymous grants, and those with no placeholder

	subscribe, publish, presence []template
	claimNames                   []string // the claims that templates name, apart from sub

	// delimiters holds, by claim, the characters next to its placeholder in any grant. A value that
	// has one could name someone else's channel, as "bob:x" does in "user:{sub}:*".
	delimiters map[string]string
}

func newPolicy(anonymous, users Grants, logger *slog.Logger) (*policy, error) {
	for _, grant := range slices.Concat(anonymous.Subscribe, anonymous.Publish, anonymous.Presence) {
		if mentionsPlaceholder(grant) {
			logger.Warn("placeholders work only in grants.users; in grants.anonymous they are plain text", "grant", grant)
		}
	}
	p := &policy{
		anonymous:  Grants{Subscribe: slices.Clone(anonymous.Subscribe), Publish: slices.Clone(anonymous.Publish), Presence: slices.Clone(anonymous.Presence)},
		delimiters: map[string]string{},
	}
	var err error
	if p.users.Subscribe, p.subscribe, err = p.compile(users.Subscribe); err != nil {
		return nil, err
	}
	if p.users.Publish, p.publish, err = p.compile(users.Publish); err != nil {
		return nil, err
	}
	if p.users.Presence, p.presence, err = p.compile(users.Presence); err != nil {
		return nil, err
	}
	if err := p.checkClashes(); err != nil {
		return nil, err
	}
	p.users.Subscribe = append(p.users.Subscribe, anonymous.Subscribe...)
	p.users.Publish = append(p.users.Publish, anonymous.Publish...)
	p.users.Presence = append(p.users.Presence, anonymous.Presence...)
	return p, nil
}

// compile sorts grants into those without placeholders and those with, and records the latter's claims and delimiters.
func (p *policy) compile(grants []string) (fixed []string, templates []template, err error) {
	for _, grant := range grants {
		t, err := parseTemplate(grant)
		if err != nil {
			return nil, nil, fmt.Errorf("grants.users: %q: %w", grant, err)
		}
		if len(t.placeholders) == 0 {
			fixed = append(fixed, grant)
			continue
		}
		templates = append(templates, t)
		for _, ph := range t.placeholders {
			for _, claim := range ph.claims {
				p.delimiters[claim] += ph.delimiters
				if claim != subjectClaim && !slices.Contains(p.claimNames, claim) {
					p.claimNames = append(p.claimNames, claim)
				}
			}
		}
	}
	return fixed, templates, nil
}

// grant gives a token's identity what the settings add to its own grants.
func (p *policy) grant(id *Identity, claims []claim) {
	id.shared, id.personal = &p.users, nil
	valuesOf := func(name string) []string {
		if name == subjectClaim {
			return []string{id.User}
		}
		if i := slices.IndexFunc(claims, func(c claim) bool { return c.name == name }); i >= 0 {
			return claims[i].values
		}
		return nil
	}
	grants := Grants{Subscribe: p.expand(p.subscribe, valuesOf), Publish: p.expand(p.publish, valuesOf), Presence: p.expand(p.presence, valuesOf)}
	if grants.nonEmpty() || len(claims) > 0 {
		id.personal = &personal{grants, claims}
	}
}

func (p *policy) expand(templates []template, valuesOf func(claim string) []string) []string {
	var grants []string
	for _, t := range templates {
		grants = append(grants, p.fill(t, valuesOf)...)
	}
	return grants
}

// fill returns the grants that a template stands for: one, or one for each item of a list.
// Two lists of several items give none, since nothing says which items belong together.
func (p *policy) fill(t template, valuesOf func(claim string) []string) []string {
	grants := []string{t.head}
	lists := 0
	for _, ph := range t.placeholders {
		values, given := p.usableValues(ph, valuesOf)
		if given > 1 {
			lists++
		}
		if lists > 1 {
			return nil
		}
		var longer []string
		for _, value := range values {
			for _, grant := range grants {
				longer = append(longer, grant+glob.Escape(value)+ph.tail)
			}
		}
		grants = longer
	}
	return grants
}

// usableValues returns the values that may fill a placeholder, and how many the token gave.
func (p *policy) usableValues(ph placeholder, valuesOf func(claim string) []string) (usable []string, given int) {
	for _, claim := range ph.claims {
		for _, value := range valuesOf(claim) {
			if given++; value != "" && len(value) <= maxValueSize && !strings.ContainsAny(value, p.delimiters[claim]) {
				usable = append(usable, value)
			}
		}
	}
	return usable, given
}
