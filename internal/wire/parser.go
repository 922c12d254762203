package wire

import (
	"errors"
	"fmt"
	"unicode/utf8"
	"unsafe"
)

// pageSize bounds the memory for an array of any length.
const pageSize = 256

// ErrNotUTF8 is what Parser.Open returns for bytes that are not text.
var ErrNotUTF8 = errors.New("the text is not valid UTF-8")

// A Parser reads one command, or an array of them. The zero value is ready, and can be reused.
type Parser struct {
	text          []byte
	array         bool
	pastFirstPage bool // Next has gone beyond the first page
	page          []Command
	taken         int // of page
	used          int // of page's capacity, since Release
	nextPage      int // where the commands after page start, or 0 if there are none
}

// Open checks that all of the text is JSON, so that a broken array has no effect at all.
func (p *Parser) Open(text []byte) error {
	*p = Parser{text: text, page: p.page[:0], used: p.used}
	if !utf8.Valid(text) {
		return ErrNotUTF8
	}
	i := skipSpace(text, 0)
	if p.array = at(text, i) == '['; !p.array {
		i = p.add().parse(text, i)
	} else if first := skipSpace(text, i+1); at(text, first) == ']' {
		i = first + 1
	} else if end := p.readPage(first); p.nextPage == 0 {
		i = end
	} else {
		i, _ = skipValue(text, i)
	}
	if i >= 0 {
		if i = skipSpace(text, i); i == len(text) {
			return nil
		}
		i = ^i
	}
	p.page, p.nextPage = p.page[:0], 0
	if ^i >= len(text) {
		return errors.New("not valid JSON: it ends too soon")
	}
	unexpected, _ := utf8.DecodeRune(text[^i:])
	return fmt.Errorf("not valid JSON: unexpected %q at byte %d", unexpected, ^i+1)
}

// IsArray reports whether the text is an array.
func (p *Parser) IsArray() bool { return p.array }

// Next returns the next command, which is valid until the next call, or nil after the last.
func (p *Parser) Next() *Command {
	if p.taken == len(p.page) {
		if p.nextPage == 0 {
			return nil
		}
		p.pastFirstPage = true
		p.readPage(p.nextPage)
	}
	p.taken++
	return &p.page[p.taken-1]
}

// Remaining yields the commands that Next has yet to return, and leaves the parser as it is.
func (p *Parser) Remaining(yield func(*Command) bool) {
	for i := p.taken; i < len(p.page); i++ {
		if !yield(&p.page[i]) {
			return
		}
	}
	ahead := Parser{text: p.text, nextPage: p.nextPage}
	for command := ahead.Next(); command != nil && yield(command); {
		command = ahead.Next()
	}
}

// Rewind makes Next start again from the first command.
func (p *Parser) Rewind() {
	if p.taken = 0; p.pastFirstPage {
		p.readPage(skipSpace(p.text, skipSpace(p.text, 0)+1))
	}
}

// Release drops the parser's hold on the last text.
func (p *Parser) Release() {
	clear(p.page[:p.used])
	*p = Parser{page: p.page[:0]}
}

// Size returns the memory that the parser keeps for the next text.
func (p *Parser) Size() int { return cap(p.page) * int(unsafe.Sizeof(Command{})) }

func (p *Parser) add() *Command {
	p.page = append(p.page, Command{})
	p.used = max(p.used, len(p.page))
	return &p.page[len(p.page)-1]
}

// readPage reads elements until the page is full or the array ends.
func (p *Parser) readPage(i int) int {
	p.page, p.taken, p.nextPage = p.page[:0], 0, 0
	for len(p.page) < pageSize {
		if i = p.add().parse(p.text, i); i < 0 {
			return i
		}
		switch i = skipSpace(p.text, i); at(p.text, i) {
		case ',':
			i = skipSpace(p.text, i+1)
		case ']':
			return i + 1
		default:
			return ^i
		}
	}
	p.nextPage = i
	return i
}
