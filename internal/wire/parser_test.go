package wire

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
)

func TestRemainingCopiesNothingOfTheCurrentPage(t *testing.T) {
	const count = 2*pageSize + 10
	commands := make([]string, count)
	for i := range commands {
		commands[i] = fmt.Sprintf(`{"id":%d}`, i)
	}
	var p Parser
	if err := p.Open([]byte("[" + strings.Join(commands, ",") + "]")); err != nil {
		t.Fatal(err)
	}
	for taken := range count + 1 {
		next := taken
		for command := range p.Remaining {
			if inPage := p.taken + next - taken; string(command.ID) != strconv.Itoa(next) || inPage < len(p.page) && command != &p.page[inPage] {
				t.Fatalf("after %d commands, number %d is a copy or is %s", taken, next, command.ID)
			}
			next++
		}
		if p.Next(); next != count {
			t.Fatalf("after %d commands, the rest end at %d", taken, next)
		}
	}
}
