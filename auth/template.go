package auth

import (
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/hub/glob"
)

const subjectClaim = "sub"

var (
	errBesideWildcard     = errors.New("a placeholder beside a wildcard would grant other users' channels too; put a separator such as \":\" between them")
	errBesidePlaceholder  = errors.New("two placeholders need a separator such as \":\" between them")
	errInsideClass        = errors.New("a placeholder cannot stand inside a class ([...])")
	errUnknownPlaceholder = errors.New(`the placeholders are {sub} and {claim.NAME}; for a plain brace, write \{`)
)

// template is a grant of grants.users, cut at its placeholders.
type template struct {
	text         string // as it is written
	head         string // the glob before the first placeholder
	placeholders []placeholder
}

type placeholder struct {
	claims     []string // it stands for the values of them all
	delimiters string   // the characters just before and just after it, unescaped
	tail       string   // the glob from here to the next placeholder
}

func parseTemplate(grant string) (template, error) {
	text, before, remaining, err := cutGlob(grant)
	if err != nil {
		return template{}, err
	}
	t := template{text: grant, head: text}
	for remaining != "" {
		if text != "" && before == "" {
			return template{}, errBesideWildcard
		}
		_, size := utf8.DecodeLastRuneInString(before)
		ph := placeholder{delimiters: before[len(before)-size:]}
		if ph.claims, remaining, err = cutPlaceholder(remaining); err != nil {
			return template{}, err
		}
		if text, before, remaining, err = cutGlob(remaining); err != nil {
			return template{}, err
		}

		after := glob.Prefix(text)
		switch {
		case text != "" && after == "":
			return template{}, errBesideWildcard
		case text == "" && remaining != "":
			return template{}, errBesidePlaceholder
		}
		_, size = utf8.DecodeRuneInString(after)
		ph.delimiters += after[:size]
		ph.tail = text
		t.placeholders = append(t.placeholders, ph)
	}
	return t, nil
}

// cutGlob splits a grant at its first unescaped brace. It also returns the literal with which
// the glob before that ends.
func cutGlob(grant string) (text, literalEnd, remaining string, err error) {
	at, literalFrom := 0, 0
	for at < len(grant) && grant[at] != '{' {
		token := glob.FirstToken(grant[at:])
		if mentionsPlaceholder(token) {
			return "", "", "", errInsideClass
		}
		if at += len(token); glob.Prefix(token) == "" {
			literalFrom = at
		}
	}
	return grant[:at], glob.Prefix(grant[literalFrom:at]), grant[at:], nil
}

// cutPlaceholder returns the claims that a leading placeholder names.
func cutPlaceholder(grant string) (claims []string, remaining string, err error) {
	inside, remaining, closed := strings.Cut(grant[1:], "}")
	for part := range strings.SplitSeq(inside, "|") {
		claim, named := strings.CutPrefix(part, "claim.")
		if !closed || claim == "" || claim != strings.TrimSpace(claim) || !named && claim != subjectClaim {
			return nil, "", errUnknownPlaceholder
		}
		claims = append(claims, claim)
	}
	return claims, remaining, nil
}

func mentionsPlaceholder(text string) bool {
	return strings.Contains(text, "{sub}") || strings.Contains(text, "{sub|") || strings.Contains(text, "{claim.")
}
